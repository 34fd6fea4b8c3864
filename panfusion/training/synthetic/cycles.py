"""Renders a stage with Cycles. Needs the `bpy` module, and takes over its scene."""

import tempfile
from pathlib import Path

import bpy
import numpy as np
from bpy.types import ID, Material, Node, NodeTree, Object, World
from mathutils import Vector
from numpy.typing import ArrayLike

from .sky import Sky
from .stage import Light, Stage


def _node(tree: NodeTree, kind: str, *inputs: object, **settings: object) -> Node:
    """A shader node whose first inputs are the given sockets or values; None leaves an input alone."""
    node = tree.nodes.new(f"ShaderNode{kind}")
    for name, value in settings.items():
        setattr(node, name, value)
    for socket, source in zip(node.inputs, inputs, strict=False):
        if isinstance(source, bpy.types.NodeSocket):
            tree.links.new(source, socket)
        elif source is not None:
            socket.default_value = source
    return node


def _empty_tree(owner: World | Material) -> NodeTree:
    owner.use_nodes = True
    owner.node_tree.nodes.clear()
    return owner.node_tree


class Renderer:
    def __init__(self, height: int) -> None:
        bpy.ops.wm.read_factory_settings(use_empty=True)
        self.scene = scene = bpy.context.scene
        scene.render.engine = "CYCLES"
        scene.render.resolution_x = 2 * height
        scene.render.resolution_y = height
        scene.render.image_settings.file_format = "OPEN_EXR"
        scene.render.image_settings.exr_codec = "NONE"
        scene.render.use_persistent_data = True
        # one process a core is faster for small pictures
        scene.render.threads_mode = "FIXED"
        scene.render.threads = 1
        cycles = scene.cycles
        cycles.samples = 8
        cycles.use_adaptive_sampling = False
        cycles.use_light_tree = False
        cycles.max_bounces = 2
        cycles.diffuse_bounces = 1
        cycles.glossy_bounces = 1
        cycles.caustics_reflective = False
        cycles.sample_clamp_indirect = 2
        cycles.filter_width = 1.3
        cycles.denoising_prefilter = "NONE"
        cycles.denoising_quality = "FAST"

        scene.camera = self._link(bpy.data.cameras.new("eye"))
        scene.camera.data.type = "PANO"
        scene.camera.data.panorama_type = "EQUIRECTANGULAR"
        scene.camera.data.clip_end = 5000
        scene.camera.rotation_euler = (np.pi / 2, 0, -np.pi / 2)

        scene.world = bpy.data.worlds.new("sky")
        scene.world.cycles.sampling_method = "NONE"
        tree = _empty_tree(scene.world)
        self.sky = _node(tree, "TexEnvironment")
        _node(tree, "OutputWorld", _node(tree, "Background", self.sky.outputs[0]).outputs[0])

        self.mesh = bpy.data.meshes.new("stage")
        self.mesh.materials.append(self._material())
        self._link(self.mesh)

    def _link(self, data: ID) -> Object:
        thing = bpy.data.objects.new(data.name, data)
        self.scene.collection.objects.link(thing)
        return thing

    def _material(self) -> Material:
        """One material for everything: faces carry their own surface, and distance fades it into
        the haze.
        """
        material = bpy.data.materials.new("stage")
        material.cycles.emission_sampling = "NONE"
        tree = _empty_tree(material)
        albedo, glow, gloss = (
            _node(tree, "Attribute", attribute_name=name) for name in ("albedo", "glow", "gloss")
        )
        matt = _node(tree, "BsdfDiffuse", albedo.outputs[0])
        shiny = _node(tree, "BsdfAnisotropic", None, 0.2)
        surface = _node(tree, "MixShader", gloss.outputs[2], matt.outputs[0], shiny.outputs[0])
        surface = _node(
            tree,
            "AddShader",
            surface.outputs[0],
            _node(tree, "Emission", glow.outputs[0]).outputs[0],
        )
        self.haze = _node(tree, "Emission")
        self.clarity = _node(
            tree, "Math", None, _node(tree, "CameraData").outputs[2], operation="POWER"
        )
        faded = _node(
            tree, "MixShader", self.clarity.outputs[0], self.haze.outputs[0], surface.outputs[0]
        )
        _node(tree, "OutputMaterial", faded.outputs[0])
        return material

    def _add_light(self, light: Light) -> None:
        data = bpy.data.lights.new("light", light.kind)
        data.energy = light.power.max()
        data.color = light.power / light.power.max()
        setattr(
            data,
            {"POINT": "shadow_soft_size", "AREA": "size", "SUN": "angle"}[light.kind],
            light.size,
        )
        lamp = self._link(data)
        lamp.location = light.position
        lamp.rotation_euler = Vector(light.direction).to_track_quat("-Z", "Y").to_euler()

    def _load(self, stage: Stage, sky: Sky) -> None:
        corners = np.concatenate(stage.triangles).reshape(-1, 3)
        surfaces = np.concatenate(stage.surfaces)
        self.mesh.clear_geometry()
        self.mesh.from_pydata(corners.tolist(), [], np.arange(len(corners)).reshape(-1, 3).tolist())
        for name, values in (
            ("albedo", surfaces[:, :3]),
            ("glow", surfaces[:, 3:6]),
            ("gloss", surfaces[:, [6] * 3]),
        ):
            attribute = self.mesh.attributes.new(name, "FLOAT_VECTOR", "FACE")
            attribute.data.foreach_set("vector", values.astype(np.float32).ravel())
        bpy.data.batch_remove(list(bpy.data.lights))
        for light in (*stage.lights, sky.sun):
            if light.power.any():
                self._add_light(light)
        opaque = np.dstack([sky.pixels, np.ones(sky.pixels.shape[:2])])
        # Cycles keeps an image's first pixels for as long as the image lives, so each sky is a new
        # one.
        stale = list(bpy.data.images)
        self.sky.image = bpy.data.images.new("sky", *sky.pixels.shape[1::-1], float_buffer=True)
        self.sky.image.pixels.foreach_set(opaque[::-1].astype(np.float32).ravel())
        bpy.data.batch_remove(stale)
        self.haze.inputs[0].default_value = (*sky.haze, 1)
        self.clarity.inputs[0].default_value = np.exp(-1 / sky.visibility)

    def render(self, stage: Stage, sky: Sky, eye: ArrayLike = (0, 0, 0)) -> np.ndarray:
        """The panorama in linear light: (height, 2 * height, 3)."""
        self._load(stage, sky)
        return self.shoot(eye)

    def shoot(self, eye: ArrayLike) -> np.ndarray:
        """The same of whatever the scene now holds."""
        self.scene.camera.location = eye
        with tempfile.TemporaryDirectory() as folder:
            self.scene.render.filepath = str(Path(folder) / "render.exr")
            bpy.ops.render.render(write_still=True)
            image = bpy.data.images.load(self.scene.render.filepath)
            pixels = np.empty((image.size[1], image.size[0], 4), np.float32)
            image.pixels.foreach_get(pixels.ravel())
            bpy.data.images.remove(image)
        return pixels[::-1, :, :3].copy()
