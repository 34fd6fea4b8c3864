"""Installing the backend, managing its models, and finding others on the network."""

import bpy
from bpy.props import StringProperty
from bpy.types import Context, Event

from ..activity import activity
from ..jobs import backend_choice
from ..link import Problem, discovery, installer, local
from ..link.schema import Status
from ..link.steps import Steps, in_thread
from .base import ONCE, Quick, Slow


def _need_online(what: str) -> None:
    if not bpy.app.online_access:
        raise Problem(
            f"{what} needs Allow Online Access, in Preferences > System (for a script, "
            "--online-mode)"
        )


def _list_models() -> Steps[Status]:
    client = yield from backend_choice.backend().connect()
    activity.models = yield from in_thread(client.models)
    return (yield from in_thread(client.check))


class _Setup(Slow):
    bl_options = set()
    needs_scene = False


class Install(_Setup, bpy.types.Operator):
    """Download PyTorch for this computer's GPU and set up the backend, in a folder of its own. It takes 1 to 8 GB"""

    bl_idname = "panfusion.install"
    bl_label = "Install Backend"

    def run(self, context: Context) -> Steps[str]:
        _need_online("Installing")
        yield from in_thread(local.stop)
        yield from installer.install()
        return "The backend is installed"


class Uninstall(_Setup, bpy.types.Operator):
    """Delete the installed backend. Models and your .blend files stay"""

    bl_idname = "panfusion.uninstall"
    bl_label = "Remove Backend"

    def run(self, context: Context) -> Steps[str]:
        yield from in_thread(local.stop)
        yield from installer.remove()
        activity.models = []
        return "The backend is removed"


class ListModels(_Setup, bpy.types.Operator):
    """Connect to the backend, and list its models"""

    bl_idname = "panfusion.list_models"
    bl_label = "List Models"

    def run(self, context: Context) -> Steps[str]:
        status = yield from _list_models()
        names = ", ".join(one.name for one in activity.models if one.installed)
        return f"Backend {status.version} on {status.device}. Installed: {names}"


def _manage(doing: str, *arguments: str) -> Steps[None]:
    backend = backend_choice.backend()
    if not backend.is_local:
        raise Problem(
            "A backend on another computer has its own models. Run 'panfusion models' there"
        )
    yield from backend.connect()  # which brings it up to date, or says that it is too old
    yield from local.manage_models(backend.program, doing, *arguments)
    yield from _list_models()


class DownloadModel(_Setup, bpy.types.Operator):
    """Download this model, under the licence that is shown"""

    bl_idname = "panfusion.download_model"
    bl_label = "Download"

    name: StringProperty(options=ONCE)

    def run(self, context: Context) -> Steps[str]:
        name = self.name
        _need_online("Downloading")
        yield from _manage(f"Downloading {name}", "download", "--json", "--", name)
        return f"{name} is installed"


class RemoveModel(_Setup, bpy.types.Operator):
    """Delete what was downloaded or converted for this model. Files that you imported stay"""

    bl_idname = "panfusion.remove_model"
    bl_label = "Remove"

    name: StringProperty(options=ONCE)

    def run(self, context: Context) -> Steps[str]:
        name = self.name
        yield from in_thread(local.unload)
        yield from _manage(f"Removing {name}", "remove", "--", name)
        return f"{name} is removed"


class ImportModel(_Setup, bpy.types.Operator):
    """Add the authors' last.ckpt, a .safetensors model, or a folder by its model_index.json"""

    bl_idname = "panfusion.import_model"
    bl_label = "Import Model"

    filepath: StringProperty(subtype="FILE_PATH", options=ONCE)
    name: StringProperty(name="Name", options=ONCE, description="From the file, if left empty")
    trigger: StringProperty(
        name="Trigger Words", options=ONCE, description="They go before every prompt"
    )

    def run(self, context: Context) -> Steps[str]:
        source = bpy.path.abspath(self.filepath).removesuffix("model_index.json")
        options = [
            f"--{key}={value}"
            for key in ("name", "trigger")
            if (value := getattr(self, key).strip())
        ]
        yield from _manage("Importing", "import", "--json", *options, "--", source)
        return "The model is imported"


class BrowseModel(bpy.types.Operator):
    """Add the authors' last.ckpt, a .safetensors model, or a folder by its model_index.json"""

    bl_idname = "panfusion.browse_model"
    bl_label = "Import Model"
    bl_options = {"INTERNAL"}
    __annotations__ = ImportModel.__annotations__ | {
        "filter_glob": StringProperty(
            default="*.ckpt;*.safetensors;model_index.json", options={"HIDDEN"}
        )
    }

    def invoke(self, context: Context, event: Event) -> set[str]:
        context.window_manager.fileselect_add(self)
        return {"RUNNING_MODAL"}

    def execute(self, context: Context) -> set[str]:
        bpy.ops.panfusion.import_model(
            "INVOKE_DEFAULT", filepath=self.filepath, name=self.name, trigger=self.trigger
        )
        return {"FINISHED"}


class Discover(_Setup, bpy.types.Operator):
    """Look for backends on the local network, for two seconds"""

    bl_idname = "panfusion.discover"
    bl_label = "Search the Network"

    def run(self, context: Context) -> Steps[str]:
        _need_online("Searching")
        activity.found = found = yield from discovery.discover()
        listed = "; ".join(
            f"{one.name} at {one.address}: {one.device}, {one.model}" for one in found
        )
        return (
            f"Found {listed}"
            if found
            else "No backend announced itself. A pairing string works all the same"
        )


class UseBackend(Quick, bpy.types.Operator):
    """Use this backend"""

    bl_idname = "panfusion.use_backend"
    bl_label = "Use"
    bl_options = set()

    address: StringProperty(
        options=ONCE, description="Its host:port. With no pairing string either, this computer"
    )
    pairing: StringProperty(
        options=ONCE, subtype="PASSWORD", description="What 'panfusion pair' prints"
    )

    def run(self, context: Context) -> None:
        stored = backend_choice.preferences()
        if self.given("pairing") or not self.address:
            stored.pairing = self.pairing
        stored.address = self.address
        stored.token = ""
        activity.models = []
        context.preferences.is_dirty = True


CLASSES = (
    Install,
    Uninstall,
    ListModels,
    DownloadModel,
    RemoveModel,
    ImportModel,
    BrowseModel,
    Discover,
    UseBackend,
)
