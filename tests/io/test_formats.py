"""Each format goes in and comes out through its own library, with its calibration."""

import gzip
import sys

import mrcfile
import nibabel
import numpy as np
import pydicom
import pytest
import tifffile
import zarr
from images import pair
from pydicom.dataset import FileMetaDataset
from pylibCZIrw import czi

import napari_denoise as nd
from napari_denoise.io.files import read_images

VOLUME = np.array([pair((40, 48), seed=seed)[0] for seed in range(5)]).astype(np.int16)
EXPECTED = nd.denoise(VOLUME, "tv", axes="ZYX")
SECRET = "Doe^Jane"


def assert_no_secret(folder):
    for path in folder.iterdir():
        content = path.read_bytes()
        content = gzip.decompress(content) + content[:99] if path.suffix == ".gz" else content
        assert b"Doe" not in content


def write_series(folder, depths):
    folder.mkdir()
    for number, depth in enumerate(depths):
        file = pydicom.Dataset()
        file.file_meta = FileMetaDataset()
        file.file_meta.TransferSyntaxUID = pydicom.uid.ExplicitVRLittleEndian
        file.SOPClassUID, file.SeriesInstanceUID = pydicom.uid.CTImageStorage, "1.2.3"
        file.set_pixel_data(VOLUME[number] + 512, "MONOCHROME2", 16)
        file.PatientName = file.SeriesDescription = SECRET
        file.PixelSpacing, file.ImageOrientationPatient = [0.5, 0.75], [1, 0, 0, 0, 1, 0]
        file.ImagePositionPatient = [10, 20, depth]
        file.RescaleSlope, file.RescaleIntercept = 2, -1024
        file.save_as(folder / f"IM{(7 * number) % 5}", enforce_file_format=True)


def test_a_dicom_series_becomes_nifti_in_order_rescaled_and_anonymous(tmp_path):
    write_series(tmp_path / SECRET, [30, 33, 36, 39, 42])
    nd.denoise_files(tmp_path / SECRET, tmp_path / "out" / "ct.nii.gz", "tv")
    result = nibabel.load(tmp_path / "out" / "ct.nii.gz")
    np.testing.assert_allclose(result.get_fdata().T, 2 * EXPECTED, atol=0.01)
    np.testing.assert_allclose(result.affine @ [2, 4, 1, 1], [-11.5, -22, 33, 1])
    assert result.header.get_xyzt_units()[0] == "mm"
    assert_no_secret(tmp_path / "out")


def test_a_gap_in_a_series_is_not_closed(tmp_path):
    write_series(tmp_path / "ct", [0, 1, 2, 10, 11])
    assert [image.data.shape[0] for image in read_images(tmp_path / "ct")] == [3, 2]


@pytest.mark.parametrize("name", ["a.nii", "a.nii.gz"])
def test_nifti_keeps_its_geometry_and_loses_its_text(tmp_path, name):
    affine = [[0, -2, 0, 5], [1.5, 0, 0, 6], [0, 0, 3, 7], [0, 0, 0, 1]]
    source = nibabel.Nifti1Image(VOLUME.T, np.array(affine))
    source.header["descrip"] = SECRET
    source.header.set_xyzt_units("micron")
    source.header.set_slope_inter(2, 10)
    source.to_filename(tmp_path / name)
    nd.denoise_files(tmp_path / name, tmp_path / "out", "tv")
    result = nibabel.load(tmp_path / "out" / name)
    np.testing.assert_allclose(result.get_fdata().T, 2 * EXPECTED + 10, atol=0.01)
    np.testing.assert_array_equal(result.affine, affine)
    assert result.header.get_xyzt_units()[0] == "micron"
    assert nd.Recipe.load(tmp_path / "out" / name).method == "tv"
    assert_no_secret(tmp_path / "out")


def test_an_absurd_header_is_refused(tmp_path):
    header = nibabel.Nifti1Header()
    header.set_data_shape((30_000,) * 3)
    (tmp_path / "big.nii").write_bytes(header.binaryblock + bytes(1000))
    with pytest.raises(nd.DenoiseError, match="claims 108,000,000,000,000 bytes"):
        read_images(tmp_path / "big.nii")


def test_mrc_keeps_its_voxels_and_origin(tmp_path):
    with mrcfile.new(tmp_path / "a.mrc", VOLUME) as file:
        file.voxel_size, file.header.origin = (1.5, 2, 4), (1, 2, 3)
        file.add_label(SECRET)
    nd.denoise_files(tmp_path / "a.mrc", tmp_path / "out", "tv")
    assert mrcfile.validate(tmp_path / "out" / "a.mrc")
    with mrcfile.open(tmp_path / "out" / "a.mrc") as file:
        np.testing.assert_array_equal(file.data, EXPECTED)
        assert (file.voxel_size.tolist(), file.header.origin.tolist()) == ((1.5, 2, 4), (1, 2, 3))
    assert_no_secret(tmp_path / "out")
    nd.denoise_files(tmp_path / "a.mrc", tmp_path / "a.nii", "tv")
    assert nibabel.load(tmp_path / "a.nii").header.get_zooms() == pytest.approx(
        (1.5e-4, 2e-4, 4e-4)
    )


def test_every_czi_scene_is_written(tmp_path):
    with czi.create_czi(str(tmp_path / "a.czi")) as file:
        for scene in (0, 1):
            for z, plane in enumerate(VOLUME.astype(np.uint16) + 100 * scene):
                file.write(plane[..., None], (100 * scene, 0), {"Z": z}, scene=scene)
        file.write_metadata(scale_x=1e-7, scale_y=2e-7, scale_z=5e-7)
    nd.denoise_files(tmp_path / "a.czi", tmp_path, "tv")
    with tifffile.TiffFile(tmp_path / "a_series1.ome.tif") as file:
        np.testing.assert_allclose(file.asarray(), EXPECTED + 100, atol=0.01)
        pixels = tifffile.xml2dict(file.ome_metadata)["OME"]["Image"]["Pixels"]
    assert [pixels[f"PhysicalSize{axis}"] for axis in "XYZ"] == pytest.approx([0.1, 0.2, 0.5])


def test_ome_zarr_05_gives_a_pyramid_in_the_same_place(tmp_path):
    data = np.array([pair((300, 520))[0]] * 2, np.float32)
    axes = [{"name": name, "type": "space", "unit": "nanometer"} for name in "zyx"]
    transforms = [
        {"type": "scale", "scale": [5, 2, 2]},
        {"type": "translation", "translation": [1, 2, 3]},
    ]
    multiscale = {
        "axes": axes,
        "datasets": [{"path": "s0", "coordinateTransformations": transforms}],
    }
    attributes = {"ome": {"version": "0.5", "multiscales": [multiscale]}}
    zarr.create_group(tmp_path / "a.zarr", attributes=attributes).create_array("s0", data=data)
    nd.denoise_files(tmp_path / "a.zarr", tmp_path / "b.ome.zarr", "tv")
    group = zarr.open_group(tmp_path / "b.ome.zarr", mode="r")
    written = group.attrs["multiscales"][0]
    assert written["axes"] == axes
    assert written["datasets"][0]["coordinateTransformations"] == transforms
    assert written["datasets"][1]["coordinateTransformations"][1]["translation"] == [1, 3, 4]
    np.testing.assert_array_equal(group["0"][:], nd.denoise(data, "tv", axes="ZYX"))
    halved = group["0"][:].reshape(2, 150, 2, 260, 2).mean((2, 4))
    np.testing.assert_allclose(group["1"][:], halved, rtol=1e-6)


def test_a_missing_library_names_its_extra(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "nd2", None)
    (tmp_path / "a.nd2").write_text("x")
    with pytest.raises(nd.DenoiseError, match=r"napari-denoise\[microscopy\]"):
        read_images(tmp_path / "a.nd2")
