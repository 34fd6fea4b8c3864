"""The panels, and the work that a button starts.

The `bpy` module has no event loop, so these stand in for that.
"""

from types import SimpleNamespace

import bpy
import pytest
import sets
from support import wait_until

pytestmark = pytest.mark.usefixtures("server", "scene")
ops = bpy.ops.panfusion
QUICK = {"prompt": "a hall at night", "seed": 1, "size": 64, "quality": "DRAFT"}


class Button:
    def __init__(self, name):
        vars(self)["_known"] = getattr(
            getattr(bpy.ops, name.split(".")[0]), name.split(".")[1]
        ).get_rna_type()

    def __setattr__(self, name, value):
        assert name in self._known.properties


class Layout:
    """Holds each call to Blender's own description of a layout, and notes what is shown."""

    def __init__(self, shown):
        vars(self)["shown"] = shown

    def __setattr__(self, name, value):
        assert name in bpy.types.UILayout.bl_rna.properties

    def __getattr__(self, name):
        parameters = bpy.types.UILayout.bl_rna.functions[name].parameters

        def call(*arguments, **options):
            given = dict(zip(parameters.keys(), arguments, strict=False)) | options
            for key, value in given.items():
                assert parameters[key].type != "ENUM" or value in parameters[key].enum_items, value
                assert parameters[key].type != "STRING" or isinstance(value, str), value
            if name in ("prop", "template_ID"):
                assert given["property"] in given["data"].bl_rna.properties
            self.shown.extend(filter(None, map(given.get, ("operator", "property", "text"))))
            if name == "operator":
                return Button(given["operator"])
            return (
                (Layout(self.shown), Layout(self.shown)) if name == "panel" else Layout(self.shown)
            )

        return call


@pytest.fixture
def draw(addon):
    def everything():
        shown = []
        sidebar = addon("ui.sidebar")
        context = SimpleNamespace(
            scene=bpy.context.scene,
            region=SimpleNamespace(width=300),
            preferences=bpy.context.preferences,
        )
        for panel in sidebar.CLASSES:
            if issubclass(panel, bpy.types.Panel) and (
                not hasattr(panel, "poll") or panel.poll(context)
            ):
                panel.draw(SimpleNamespace(layout=Layout(shown)), context)
        for world in filter(addon("scene.world").is_generated, bpy.data.worlds):
            sidebar.HistoryList.draw_item(
                None, context, Layout(shown), bpy.data, world, 0, None, ""
            )
        stored = addon("jobs.backend_choice").preferences()
        preferences = SimpleNamespace(
            layout=Layout(shown), bl_rna=stored.bl_rna, pairing="", address=""
        )
        addon("ui.setup").draw_preferences(preferences, context)
        return " ".join(shown)

    return everything


@pytest.fixture
def press(addon, monkeypatch):
    """Presses a button, and gives the timer that it starts."""
    timers = []
    monkeypatch.setattr(addon("operators.base"), "has_window", lambda: True)
    start = addon("jobs.timer").Ticker.start
    monkeypatch.setattr(
        addon("jobs.timer").Ticker, "start", lambda timer: (timers.append(timer), start(timer))
    )

    def button(name, /, **options):
        kind = next(
            one for one in addon("operators").CLASSES if one.bl_idname == f"panfusion.{name}"
        )
        with monkeypatch.context() as patch:
            # bpy has no events.
            patch.setattr(kind, "execute", lambda self, context: self.invoke(context, None))
            bpy.utils.unregister_class(kind)
            bpy.utils.register_class(kind)
            assert getattr(ops, name)(**options) == {"INTERFACE"}
        assert bpy.app.timers.is_registered(timers[-1])
        return timers[-1]

    yield button
    for timer in filter(bpy.app.timers.is_registered, timers):
        bpy.app.timers.unregister(timer)


@pytest.mark.slow
def test_every_panel_draws_in_every_state(scene, draw):
    assert "panfusion.generate" in draw()
    assert "panfusion.restore" not in draw()
    for scene.panfusion.mode, word in (
        ("VARY", "strength"),
        ("REPAINT", "new_mask"),
        ("PHOTO", "photo"),
        ("NEW", ""),
    ):
        assert word in draw()
    sets.slabs(window=True)
    ops.generate(**QUICK, count=2)
    assert "panfusion.pick" in draw()
    ops.generate(**QUICK)
    ops.ground()
    shown = draw()
    for words in (
        "Light It Instead",
        "panfusion.project",
        "Radius",
        "panfusion.explore",
        "Apache 2.0",
        "starter",
    ):
        assert words in shown
    ops.generate(**QUICK, room_use="LIGHT")
    assert "View Outside" in draw()
    with pytest.raises(RuntimeError):
        ops.generate(prompt=" ")
    assert "The prompt is empty" in draw()


def test_a_button_works_in_the_background_and_leaves_one_undo_step(scene, press, draw):
    scene.world = bpy.data.worlds.new("Mine")
    bpy.ops.ed.undo_push()
    timer = press("generate", **QUICK)
    # A modal operator would stop autosave.
    assert (scene.world.name, list(bpy.context.window.modal_operators)) == ("Mine", [])
    assert ("panfusion.cancel" in draw(), ops.generate.poll()) == (True, False)
    wait_until(lambda: timer() is None)
    assert scene.world.name == QUICK["prompt"]
    bpy.ops.ed.undo()
    assert bpy.context.scene.world.name == "Mine"
    bpy.ops.ed.redo()
    assert bpy.context.scene.world.name == QUICK["prompt"]


def test_cancel_ends_the_timer_and_a_failure_is_shown(scene, press, draw):
    timer = press("generate", **QUICK)
    ops.cancel()
    assert (timer(), scene.world) == (None, None)
    timer = press("generate", **QUICK | {"size": 3})
    wait_until(lambda: timer() is None)
    assert ("size:" in draw(), scene.world) == (True, None)


def test_a_download_goes_on_when_another_file_is_opened(addon, press, monkeypatch):
    monkeypatch.setattr(addon("operators.setup"), "_need_online", lambda _: None)
    monkeypatch.setattr(addon("link.local"), "manage_models", lambda *_: iter([None] * 3))
    timer = press("download_model", name="sd15-360")
    bpy.ops.wm.read_homefile(use_empty=True)
    assert bpy.app.timers.is_registered(timer)
    wait_until(lambda: timer() is None)
    assert addon("activity").activity.note == "sd15-360 is installed"


def test_the_work_waits_while_the_artist_renders_or_drags(addon, scene, press, monkeypatch):
    timer = press("generate", **QUICK)
    monkeypatch.setattr(addon("jobs.timer"), "_is_scene_in_use", lambda: True)
    monkeypatch.setattr(addon("activity").activity, "advance", lambda: pytest.fail("it went on"))
    assert timer() is not None
    ops.cancel()
