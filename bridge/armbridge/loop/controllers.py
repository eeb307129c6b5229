"""Makes a controller from its name or a user's file, and says what one is, for the log."""

import inspect
import sys
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import fields
from importlib.util import module_from_spec, spec_from_file_location
from pathlib import Path
from typing import Any

from armbridge.arm.arm import Arm
from armbridge_controllers.control.laws import BUILT_IN, Law
from armbridge_controllers.control.signals import Controller, State
from armbridge_urdf.errors import InputError, unknown


def make_controller(name: str, arm: Arm, settings: Mapping[str, Any] | None = None) -> Controller:
    """A built-in controller, with the arm file's gains unless `settings` has others, or `file.py:Class`."""
    settings = dict(settings or {})
    if (law := BUILT_IN.get(name)) is None:
        if ".py" not in name:
            raise InputError(unknown("controller", name, [*BUILT_IN, "file.py:Class"]))
        return _from_file(name, arm, settings)
    keys = [field.name for field in fields(law)[1:]]
    for key in settings.keys() - keys:
        raise InputError(f"{name}: {unknown('setting', key, keys)}")
    for key in {"kp", "ki", "kd"}.intersection(keys):
        gains = [getattr(joint, key) for joint in arm.joints]
        if any(gain is not None for gain in gains):
            settings.setdefault(key, gains)
    law(arm.model, **settings).reset(State(0.0, arm.home, 0 * arm.home))  # refuses bad values before a run
    return law(arm.model, **settings)


def parse_settings(pairs: Iterable[str]) -> dict[str, Any]:
    """`key=value` pairs from a command line. A value is a number, numbers with commas, or else text."""
    settings: dict[str, Any] = {}
    for pair in pairs:
        key, equals, text = pair.partition("=")
        if not equals:
            raise InputError(f"the setting {pair!r} needs a value, as in kp=40")
        try:
            numbers = [float(word) for word in text.strip("[]").split(",")]
            settings[key.strip()] = numbers if len(numbers) > 1 else numbers[0]
        except ValueError:
            settings[key.strip()] = text
    return settings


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
        return controller.name, controller.settings()
    return type(controller).__name__, getattr(controller, "_armbridge_settings", {})
