"""Makes a controller from its name or a user's file, and says what one is, for the log."""

import inspect
import sys
from collections.abc import Mapping
from contextlib import suppress
from importlib.util import module_from_spec, spec_from_file_location
from pathlib import Path
from typing import Any

from armbridge.arm.arm import Arm
from armbridge.loop.settings import GAINS, Changes, changed
from armbridge_controllers.control.laws import BUILT_IN, Law, setting_names, settings_of
from armbridge_controllers.control.signals import Controller, State
from armbridge_urdf.errors import InputError, refuse_unknown, unknown


def make_controller(
    name: str, arm: Arm, changes: Changes | None = None, *, logged: Mapping[str, Any] | None = None
) -> Controller:
    """A built-in controller or `file.py:Class`.

    `changes` go on top of the settings that were `logged` for it, or else of the arm file's gains.
    """
    if (law := BUILT_IN.get(name)) is None:
        if ".py" not in name:
            raise InputError(unknown("controller", name, [*BUILT_IN, "file.py:Class"]))
        return _from_file(name, arm, changed(logged or {}, changes or {}, arm))
    keys = setting_names(law)
    if logged is None:
        gains = {key: [getattr(joint, key) for joint in arm.joints] for key in GAINS if key in keys}
        logged = {key: each for key, each in gains.items() if set(each) != {None}}
    settings = changed(logged, changes or {}, arm)
    refuse_unknown("setting", settings, keys, name)
    law(arm.model, **settings).reset(State(0.0, arm.home, 0 * arm.home))  # refuses bad values before a run
    return law(arm.model, **settings)


def _from_file(name: str, arm: Arm, settings: dict[str, Any]) -> Controller:
    file, _, class_name = name.rpartition(":")
    path = Path(file).expanduser()
    if not file.endswith(".py"):
        raise InputError(f"controller {name!r} needs its class too, as in {name}:MyController")
    spec = spec_from_file_location(f"armbridge_user_{path.stem}", path)
    if not path.is_file() or spec is None or spec.loader is None:
        raise InputError(f"{path}: no such file, for the controller {class_name}")
    module = sys.modules[spec.name] = module_from_spec(spec)
    sys.path.append(str(path.absolute().parent))  # so that it can import its neighbours
    try:
        spec.loader.exec_module(module)
    except Exception as error:
        raise InputError(f"{path}: cannot be loaded: {type(error).__name__}: {error}") from error
    classes: dict[str, Any] = {key: value for key, value in vars(module).items() if inspect.isclass(value)}
    if class_name not in classes:
        raise InputError(f"{path}: {unknown('class', class_name, classes)}")
    try:
        parameters = inspect.signature(classes[class_name]).parameters
        required = [
            key for key, each in parameters.items() if each.default is each.empty and key not in settings
        ]
        if "model" in parameters:
            controller = classes[class_name](model=arm.model, **settings)
        else:
            controller = classes[class_name](*[arm.model][: len(required)], **settings)
    except Exception as error:
        raise InputError(f"{path}: {class_name} cannot be made: {type(error).__name__}: {error}") from error
    check_controller(controller, arm)
    with suppress(AttributeError):  # a class with slots cannot be told
        controller._armbridge_settings = settings
    made: Controller = controller
    return made


def check_controller(controller: object, arm: Arm) -> None:
    if isinstance(controller, Law) and controller.model.joint_names != arm.joint_names:
        raise InputError(f"the controller has the model of another arm than {arm.name}; give it bridge.model")
    if inspect.isclass(controller):
        raise InputError(f"give a controller and not its class, as in {controller.__name__}(bridge.model)")
    for method in ("reset", "update"):
        if not callable(getattr(controller, method, None)):
            kind = type(controller).__name__
            raise InputError(
                f"{kind} has no {method}(); a controller needs reset(state) and update(state, target)"
            )


def identity(controller: Controller) -> tuple[str, dict[str, Any]]:
    """The name and settings that the log keeps. A subclass of a built-in is the user's own."""
    if isinstance(controller, Law) and type(controller) in BUILT_IN.values():
        return controller.name, settings_of(controller)
    return type(controller).__name__, getattr(controller, "_armbridge_settings", {})
