import pytest

from panfusion import PanFusionPipeline


@pytest.fixture
def pipe(standins):
    pipe = PanFusionPipeline.from_single_file(standins / "layout.ckpt", base=standins / "base")
    pipe.adapter.register_to_config(view_size=8)
    pipe.set_progress_bar_config(disable=True)
    return pipe
