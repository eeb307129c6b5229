"""Makes a controller from its name or a user's file, with its settings, and says what one is, for the log."""

import inspect
import logging
import sys
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from importlib.util import module_from_spec, spec_from_file_location
from pathlib import Path
from typing import Any, TypeGuard

from armbridge.config.arm import Arm
from armbridge.errors import USER_MODULE
from armbridge.hardware.loops import position_only
from armbridge_controllers.control.laws import BUILT_IN, Law, setting_names, settings_of
from armbridge_controllers.control.signals import Controller, State, Target
from armbridge_controllers.dynamics.model import Model
from armbridge_urdf.errors import InputError, refuse_unknown, unknown

# By setting: a value, or a dict of values for some joints by their index.
Changes = dict[str, Any]
GAINS = ("kp", "ki", "kd")
ControlFunction = Callable[..., Any]

_log = logging.getLogger("armbridge")


class FunctionController:
    """A function of `(state, target)`, or of `state` alone, as a controller."""

    def __init__(self, function: ControlFunction) -> None:
        self.function, self.name = function, getattr(function, "__name__", type(function).__name__)
        self._takes_target = accepts(function, 2)
        if not (self._takes_target or accepts(function, 1)):
            raise InputError(
                f"{self.name} takes {inspect.signature(function)}; "
                "as a controller it takes (state, target) or (state)"
            )

    @staticmethod
    def fits(given: object) -> TypeGuard[ControlFunction]:
        return callable(given) and not inspect.isclass(given) and not hasattr(given, "update")

    def reset(self, state: State) -> None:
        """A function has no state of ours to start afresh."""

    def update(self, state: State, target: Target) -> Any:
        return self.function(state, target) if self._takes_target else self.function(state)


def make_controller(
    name: str, arm: Arm, changes: Changes | None = None, *, logged: Mapping[str, Any] | None = None
) -> Controller:
    """A built-in controller, `file.py:Class` or `file.py:function`.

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
    _note_unused_gains(arm, changes or {})
    return law(arm.model, **settings)


def _note_unused_gains(arm: Arm, changes: Changes) -> None:
    """A position-only servo runs its own loop, with its own gains."""
    own_loop = position_only(arm)
    for key in changes.keys() & {"kp", "kd"}:
        changed_joints = changes[key] if isinstance(changes[key], dict) else range(len(own_loop))
        if names := [arm.joint_names[j] for j in changed_joints if own_loop[j]]:
            _log.warning(
                "%s does not reach %s, whose servos run their own loops; "
                "servo_p in the arm file sets their gain",
                *(key, ", ".join(names)),
            )


def parse_settings(pairs: Iterable[str], arm: Arm) -> Changes:
    """From "kp=40", "kp=40,60,30,5" or "elbow.kp=30". Later pairs go on top of earlier ones."""
    changes: Changes = {}
    for pair in pairs:
        path, equals, text = (part.strip() for part in pair.partition("="))
        if not equals:
            raise InputError(f"--set {pair}: needs a value, as in kp=40")
        joint, _, key = path.rpartition(".")
        value = _value(text)
        if joint:
            arm.description.refuse_undriven([joint], f"--set {pair}")
            if not isinstance(value, int | float):
                raise InputError(f"--set {pair}: give one number for one joint")
            one, earlier = {arm.joint_names.index(joint): value}, changes.get(key, {})
            value = earlier | one if isinstance(earlier, dict) else changed(changes, {key: one}, arm)[key]
        changes[key] = value
    return changes


def changed(settings: Mapping[str, Any], changes: Changes, arm: Arm) -> dict[str, Any]:
    """`settings` with the changes made. A joint that neither gives a value for has None."""
    result, n = dict(settings), len(arm.joint_names)
    for key, change in changes.items():
        if isinstance(change, dict):
            before = result.get(key)
            each = before if isinstance(before, list) else [before] * n
            change = [change.get(index, value) for index, value in enumerate(each)]
        result[key] = change
    return result


def _value(text: str) -> Any:
    """A number, numbers with commas, true or false, or else the text."""
    if text.lower() in ("true", "false"):
        return text.lower() == "true"
    for kind in (int, float):
        with suppress(ValueError):
            numbers = [kind(word) for word in text.strip("[]").split(",")]
            return numbers if len(numbers) > 1 else numbers[0]
    return text


def _from_file(name: str, arm: Arm, settings: dict[str, Any]) -> Controller:
    file, _, class_name = name.rpartition(":")
    path = Path(file).expanduser()
    if not file.endswith(".py"):
        raise InputError(f"controller {name!r} needs its class too, as in {name}:MyController")
    spec = spec_from_file_location(USER_MODULE + path.stem, path)
    if not path.is_file() or spec is None or spec.loader is None:
        raise InputError(f"{path}: no such file, for the controller {class_name}")
    module = sys.modules[spec.name] = module_from_spec(spec)
    sys.path.append(str(path.absolute().parent))  # so that it can import its neighbours
    try:
        spec.loader.exec_module(module)
    except Exception as error:
        raise InputError(f"{path}: cannot be loaded: {type(error).__name__}: {error}") from error
    classes: dict[str, Any] = {key: value for key, value in vars(module).items() if inspect.isclass(value)}
    if FunctionController.fits(function := vars(module).get(class_name)):
        refuse_unknown("setting", settings, [], f"{path}: {class_name}")
        return FunctionController(function)
    if class_name not in classes:
        raise InputError(f"{path}: {unknown('class', class_name, classes)}")
    controller = _constructed(classes[class_name], arm, settings, f"{path}: {class_name}")
    check_controller(controller, arm)
    with suppress(AttributeError):  # a class with slots cannot be told
        controller._armbridge_settings = settings
    made: Controller = controller
    return made


def _constructed(kind: type, arm: Arm, settings: dict[str, Any], where: str) -> Any:
    """The model goes to a parameter `model`, or else to the first that has no value."""
    try:
        parameters = inspect.signature(kind).parameters
    except ValueError:  # a class that is written in C
        parameters = inspect.Signature().parameters
    if not any(each.kind is each.VAR_KEYWORD for each in parameters.values()):
        refuse_unknown("setting", settings, [key for key in parameters if key != "model"], where)
    # A class that only names `Controller` as its base shows a placeholder's *args, and takes nothing.
    is_bare = getattr(inspect.getattr_static(kind, "__init__"), "__module__", None) == "typing"
    required = [
        key
        for key, each in parameters.items()
        if each.default is each.empty and each.kind is not each.VAR_KEYWORD and key not in settings
    ]
    try:
        if "model" in parameters:
            return kind(model=arm.model, **settings)
        return kind(arm.model, **settings) if required and not is_bare else kind(**settings)
    except Exception as error:
        raise InputError(f"{where} cannot be made: {type(error).__name__}: {error}") from error


def check_controller(controller: object, arm: Arm) -> None:
    if isinstance(controller, Law) and controller.model.joint_names != arm.joint_names:
        raise InputError(f"the controller has the model of another arm than {arm.name}; give it bridge.model")
    if inspect.isclass(controller):
        raise InputError(f"give a controller and not its class, as in {controller.__name__}(bridge.model)")
    kind, needs = type(controller).__name__, "a controller needs reset(state) and update(state, target)"
    for name, count in (("reset", 1), ("update", 2)):
        if not callable(method := getattr(controller, name, None)):
            raise InputError(f"{kind} has no {name}(); {needs}")
        if not accepts(method, count):
            raise InputError(f"{kind}.{name} takes {inspect.signature(method)}; {needs}, after self")


def accepts(function: Any, count: int) -> bool:
    """Whether `function` can be called with this many arguments, as far as can be told without a call."""
    try:
        inspect.signature(function, follow_wrapped=False).bind(*range(count))
    except TypeError:
        return False
    except ValueError:  # it is written in C
        pass
    return True


def is_built_in(controller: object) -> TypeGuard[Law]:
    """Whether it is ours through and through, so that the supervisor can make its own copy."""
    if not isinstance(controller, Law) or type(controller) not in BUILT_IN.values():
        return False
    return type(controller.model) is Model and not {"reset", "update"} & vars(controller).keys()


def identity(controller: Controller) -> tuple[str, dict[str, Any] | None]:
    """The name and settings that the log keeps. A subclass of a built-in is the user's own."""
    if isinstance(controller, Law) and type(controller) in BUILT_IN.values():
        return controller.name, settings_of(controller)
    if isinstance(controller, FunctionController):
        return controller.name, None
    return type(controller).__name__, getattr(controller, "_armbridge_settings", None)
