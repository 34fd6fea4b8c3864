"""Changes the scene's world together with all that goes with it."""

from dataclasses import dataclass

from bpy.types import Object, Scene, World

from ..room.snapshot import HELPER
from . import (
    attached,
    controls,
    ground,
    helpers,
    material_edits,
    sharing,
    stand_in,
    sun_lamp,
    walls,
    world,
)

CARRIED = ("exposure", "temperature", "background", "blur")


@dataclass(frozen=True)
class _Switches:
    sun: bool
    ground: bool
    projected: bool


def _clear(scene: Scene) -> _Switches:
    """Take back what was done to the scene's world and walls, and say which switches the artist had
    on.
    """
    had = _Switches(
        sun=bool(helpers.find(scene, "sun_lamp")) and not world.lights_room(scene.world),
        ground=bool(helpers.find(scene, "shadow_catcher")),
        projected=walls.is_projected(scene),
    )
    if scene.panfusion.shadow_catcher is not None:
        ground.set_projected(scene, False)
    walls.project(scene, False)
    return had


def _show_belongings(scene: Scene) -> None:
    attached.show(scene, attached.PLACE)
    # A painted room's come with the projection.
    attached.show(scene, attached.LAMPS, world.lights_room(scene.world))
    material_edits.update()


def carry_over(old: World | None, new: World, *more: str) -> None:
    """A new world starts with the look that the last was given."""
    before = controls.sockets(old)
    after = controls.sockets(new)
    if not before:
        return
    for name in (*CARRIED, *more):
        # A view through the windows that was turned down must not darken painted walls, nor the
        # other way round.
        if name != "background" or world.lights_room(old) == world.lights_room(new):
            after[name].default_value = before[name].default_value


def switch(scene: Scene, new: World, stand_ins: frozenset[int] | None) -> None:
    """Light the scene with a generated world. With None, the stand-ins stay as they are."""
    had = _clear(scene)
    record = new[world.RECORD]
    world.show(scene, new)
    _show_belongings(scene)
    if stand_ins is None:
        stand_ins = frozenset(
            entry.object.session_uid for entry in scene.panfusion.stand_ins if entry.object
        )
    is_place = attached.of(new, attached.PLACE) is not None  # it has a ground and walls of its own
    stand_in.let_light_through(scene, stand_ins, unseen=is_place)
    is_adjustable = not new.library and bool(controls.sockets(new))
    sun_lamp.set_enabled(
        scene, is_adjustable and bool(record.get("sun", had.sun) and world.light(new))
    )
    is_backdrop = is_adjustable and not (is_place or world.lights_room(new))
    if is_backdrop and had.ground:
        ground.set_enabled(scene, True)
    else:
        helpers.put_away(scene, "shadow_catcher")
    if is_backdrop and record.get(walls.WANTED, had.projected) and walls.can_project(scene):
        walls.project(scene, True)
    sharing.forget_unused()


def restore(scene: Scene) -> None:
    _clear(scene)
    world.restore(scene)
    _show_belongings(scene)
    stand_in.restore(scene)
    sun_lamp.set_enabled(scene, False)
    helpers.put_away(scene, "shadow_catcher")
    sharing.forget_unused()


def changed_objects(scene: Scene) -> list[Object]:
    """Those that the add-on has added to the scene, or changed for its world."""
    edited = material_edits.needed_by(scene.world)
    stand_ins = {entry.object for entry in scene.panfusion.stand_ins}
    return [
        thing
        for thing in scene.objects
        if HELPER in thing
        or thing in stand_ins
        or any(slot.material in edited for slot in thing.material_slots)
    ]
