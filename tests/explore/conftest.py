import pytest
from places import distances, panorama
from support import npy_bytes

from panfusion.formats.export import encode_exr


@pytest.fixture
def files(tmp_path):
    """The test room's panorama and its true distances."""
    (image := tmp_path / "room.exr").write_bytes(
        encode_exr(panorama(), {"prompt": "a room", "licence": "Mine"})
    )
    (layout := tmp_path / "room.npy").write_bytes(npy_bytes(distances()))
    return image, layout
