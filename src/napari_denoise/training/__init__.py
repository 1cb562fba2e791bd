"""Training the shipped networks, and fine-tuning them on a user's images."""
