"""Changes the scene's world together with all that goes with it."""

from typing import Any

from . import controls, helpers, place, stand_in, walls, world

CARRIED = ("exposure", "temperature", "background", "blur")


def _clear(scene: Any) -> tuple[bool, bool, bool]:
    """Take away the sun lamp, the ground and the projection, and say which there were."""
    had = bool(helpers.find(scene, "sun_lamp")), bool(helpers.find(scene, "shadow_catcher")), walls.is_projected(scene)
    if scene.panfusion.sun_lamp is not None:
        helpers.set_sun(scene, False)
    if scene.panfusion.shadow_catcher is not None:
        helpers.set_ground(scene, False)
    walls.project(scene, False)
    return had


def carry_over(old: Any, new: Any, *more: str) -> None:
    """A new world starts with the look that the last was given."""
    before, after = controls.sockets(old), controls.sockets(new)
    for name in (*CARRIED, *more) if before else ():
        after[name].default_value = before[name].default_value


def switch(scene: Any, new: Any, stand_ins: frozenset[int] | None) -> None:
    """Light the scene with a generated world. With None, the stand-ins stay as they are."""
    sun, ground, projected = _clear(scene)
    world.show(scene, new)
    place.show(scene)
    if stand_ins is None:
        stand_ins = frozenset(entry.object.session_uid for entry in scene.panfusion.stand_ins if entry.object)
    is_place = place.of(new) is not None  # it has a ground and walls of its own
    stand_in.let_light_through(scene, stand_ins, unseen=is_place)
    if not new.library:
        if sun and world.light(new):
            helpers.set_sun(scene, True)
        if ground and not is_place:
            helpers.set_ground(scene, True)
        if projected and not is_place and scene.panfusion.stand_ins:
            walls.project(scene, True)


def restore(scene: Any) -> None:
    _clear(scene)
    world.restore(scene)
    place.show(scene)
    stand_in.restore(scene)
