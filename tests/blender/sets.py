"""Rooms as artists build them, and Cycles renders to measure."""

import tempfile
from contextlib import contextmanager
from pathlib import Path

import bpy
import numpy as np

MODULE = "bl_ext.tests.panfusion"
BOX = [(-2, -3), (3, -3), (3, 2), (-2, 2)]
ELL = [(-1.5, -1.8), (5, -1.8), (5, 1.2), (1.5, 1.2), (1.5, 3.5), (-1.5, 3.5)]
HEIGHT = 2.8
EEVEE = "BLENDER_EEVEE" if bpy.app.version >= (5, 0) else "BLENDER_EEVEE_NEXT"


def link(name, data):
    thing = bpy.data.objects.new(name, data)
    bpy.context.scene.collection.objects.link(thing)
    return thing


def mesh(name, vertices, faces):
    data = bpy.data.meshes.new(name)
    data.from_pydata(vertices, [], faces)
    return link(name, data)


def shell(outline=BOX, *, ceiling=True, flipped=False):
    """A room as one mesh."""
    n = len(outline)
    faces = [[i, (i + 1) % n, (i + 1) % n + n, i + n] for i in range(n)] + [list(range(n))]
    faces += [list(range(n, 2 * n))] * ceiling
    return mesh(
        "Room",
        [(x, y, z) for z in (0, HEIGHT) for x, y in outline],
        [f[:: -1 if flipped else 1] for f in faces],
    )


def block(low, high, name="Block"):
    bpy.ops.mesh.primitive_cube_add(size=1, location=np.add(low, high) / 2)
    bpy.context.object.scale = np.subtract(high, low)
    bpy.context.object.name = name
    return bpy.context.object


def slabs(*, window=False):
    """The BOX room as separate thick slabs.

    The window is in the +X wall, which is then four pieces.
    """
    pieces = [((3, -3, 0), (3.2, 2, HEIGHT))]
    if window:
        pieces = [((3, -3, 0), (3.2, -1, HEIGHT)), ((3, 1, 0), (3.2, 2, HEIGHT))]
        pieces += [((3, -1, 0), (3.2, 1, 0.9)), ((3, -1, 2.2), (3.2, 1, HEIGHT))]
    pieces += [
        ((-2.2, -3, 0), (-2, 2, HEIGHT)),
        ((-2, -3.2, 0), (3, -3, HEIGHT)),
        ((-2, 2, 0), (3, 2.2, HEIGHT)),
    ]
    pieces += [((-2.2, -3.2, z), (3.2, 2.2, z + 0.2)) for z in (-0.2, HEIGHT)]
    return [block(low, high, "Slab") for low, high in pieces]


def props():
    """A sofa against a wall, a table under the viewpoint, a wardrobe, a pendant lamp and a picture."""
    return [
        block((2.1, -1.2, 0), (3, 1.2, 0.95)),
        block((-0.8, -0.5, 0.7), (0.8, 0.5, 0.75)),
        block((-2, -2.5, 0), (-1.4, -1, 2.1)),
        block((0.5, 0.5, 2.1), (0.9, 0.9, HEIGHT)),
        block((-1, 1.9, 1.2), (0, 2, 1.9)),
    ]


def ball(location, radius=0.5, *, mirror=False):
    bpy.ops.mesh.primitive_uv_sphere_add(
        radius=radius, location=location, segments=48, ring_count=24
    )
    bpy.ops.object.shade_smooth()
    bpy.context.object.data.materials.append(material := bpy.data.materials.new("Ball"))
    material.use_nodes = True
    tree = material.node_tree
    surface = tree.nodes.new("ShaderNodeBsdfAnisotropic" if mirror else "ShaderNodeBsdfDiffuse")
    surface.inputs[0].default_value = (1, 1, 1, 1)
    surface.inputs[1].default_value = 0.05 * mirror
    tree.links.new(surface.outputs[0], tree.get_output_node("ALL").inputs[0])
    return bpy.context.object


def camera(location, rotation=(np.pi / 2, 0, -np.pi / 2), *, panoramic=False):
    """By default it looks along +X."""
    eye = bpy.context.scene.camera = link("Camera", bpy.data.cameras.new("Camera"))
    eye.location = location
    eye.rotation_euler = rotation
    if panoramic:
        eye.data.type = "PANO"
        eye.data.panorama_type = "EQUIRECTANGULAR"
    return eye


def pixels(image):
    values = np.empty((image.size[1], image.size[0], 4), np.float32)
    image.pixels.foreach_get(values.ravel())
    return values[::-1, :, :3]


@contextmanager
def small_importance_map(world):
    """The usual one takes up to seconds to build, which is most of a small render."""
    before = world and (world.cycles.sampling_method, world.cycles.sample_map_resolution)
    is_usual = before and (before[0] == "AUTOMATIC" or before == ("MANUAL", 2048))
    if is_usual:
        world.cycles.sampling_method = "MANUAL"
        world.cycles.sample_map_resolution = 1024
    yield
    if is_usual:
        world.cycles.sampling_method, world.cycles.sample_map_resolution = before


def render(width=32, height=32, samples=16, engine="CYCLES"):
    scene = bpy.context.scene
    scene.render.engine = engine
    scene.cycles.samples = samples
    scene.cycles.use_denoising = False
    scene.eevee.taa_render_samples = samples
    scene.render.resolution_x = width
    scene.render.resolution_y = height
    scene.render.image_settings.file_format = "OPEN_EXR"
    with tempfile.TemporaryDirectory() as folder:
        scene.render.filepath = str(Path(folder) / "render.exr")
        with small_importance_map(scene.world):
            bpy.ops.render.render(write_still=True)
        image = bpy.data.images.load(scene.render.filepath)
        result = pixels(image)
        bpy.data.images.remove(image)
    return result


def hdri():
    return next(
        node.image
        for node in bpy.context.scene.world.node_tree.nodes
        if node.type == "TEX_ENVIRONMENT"
    )


def material(name, **inputs):
    """A Principled one. Underscores in the inputs' names stand for spaces."""
    made = bpy.data.materials.new(name)
    made.use_nodes = True
    node = next(node for node in made.node_tree.nodes if node.type == "BSDF_PRINCIPLED")
    for key, value in inputs.items():
        node.inputs[key.replace("_", " ")].default_value = value
    return made


def glass():
    return material("Glass", Transmission_Weight=1, Roughness=0, Base_Color=(1, 1, 1, 1))


def dress(things, finish):
    for thing in things:
        thing.data.materials.append(finish)
    return things


def join(things):
    bpy.ops.object.select_all(action="DESELECT")
    for thing in things:
        thing.select_set(True)
    bpy.context.view_layer.objects.active = things[0]
    bpy.ops.object.join()
    return things[0]


def finished_room(*, window=True):
    """The slabs in cream, with glass in the window, a sofa, and a camera that sees the window and
    the floor.
    """
    walls = dress(slabs(window=window), material("Cream", Base_Color=(0.7, 0.66, 0.6, 1)))
    pane = dress([block((3.1, -1, 0.9), (3.11, 1, 2.2), "Pane")], glass()) if window else []
    camera((-1.7, -1.5, 1.5), (1.4, 0, -1.15)).data.lens = 20
    return [*walls, *pane, block((0, 1.1, 0), (2, 2, 0.8), "Sofa")]


def gabled(eaves, ridge):
    """The BOX room under a pitched roof, with each face an object."""
    (x0, y0), _, (x1, y1), _ = BOX
    middle = (x0 + x1) / 2
    faces = [[(x, y, 0) for x, y in BOX]]
    for x in (x0, x1):
        faces.append([(x, y0, 0), (x, y1, 0), (x, y1, eaves), (x, y0, eaves)])
        faces.append([(x, y0, eaves), (x, y1, eaves), (middle, y1, ridge), (middle, y0, ridge)])
    faces += [
        [(x0, y, 0), (x1, y, 0), (x1, y, eaves), (middle, y, ridge), (x0, y, eaves)]
        for y in (y0, y1)
    ]
    return [mesh("Face", face, [range(len(face))]) for face in faces]


def instance(things, library=None):
    """Moves things into a collection, and returns an instance of that.

    With `library`, it is linked from that file.
    """
    collection = bpy.data.collections.new("Flat")
    for thing in things:
        bpy.context.scene.collection.objects.unlink(thing)
        collection.objects.link(thing)
    if library is not None:
        bpy.data.libraries.write(str(library), {collection})
        bpy.data.batch_remove([collection, *things, *bpy.data.materials])
        with bpy.data.libraries.load(str(library), link=True) as (_, wanted):
            wanted.collections = ["Flat"]
        collection = wanted.collections[0]
    holder = link("Holder", None)
    holder.instance_type = "COLLECTION"
    holder.instance_collection = collection
    return holder
