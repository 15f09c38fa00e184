"""The ways to name a task, and one message for each way to get it wrong."""

import pytest

from wayside.errors import InputError
from wayside.learner import Learner
from wayside.protocol.layout import plan_segments
from wayside.task import TaskSetup, Turn, load_task


def use(reference):
    """All that a fleet asks of a task."""
    learner, turn = Learner(load_task(reference, TaskSetup())), Turn(0, None)
    learner.task.check_data()
    tensors = learner.checkpoint().tensors
    plan_segments(tensors, learner.segments(), learner.frozen, learner.tied)
    gradient = learner.gradient(tensors, turn)
    trained = learner.train(tensors, turn)
    assert (trained["1.weight"] > tensors["1.weight"]).all()
    learner.evaluate(tensors)
    return gradient


def with_method(method):
    return f"class task(Sound):\n    def {method}"


@pytest.mark.parametrize(
    "source",
    [
        "task = Sound",
        "task = Sound()",
        "def task(): return Sound()",
        "def task(given): return Sound(given)",
        "def task(setup): return Sound()",
        "import functools\n@functools.cache\ndef task(): return Sound()",
        with_method("__init__(self, rate=0.1): self.rate = rate + 1"),
        with_method("__init__(self, setup): super().__init__(setup); self.part = self.setup.part"),
    ],
)
def test_a_class_an_instance_and_a_function_all_give_each_vehicle_its_setup(write_task, source):
    reference = write_task(source)
    tasks = [load_task(reference, TaskSetup(part=part, parts=2)) for part in range(2)]
    assert [task.setup.part for task in tasks] == [0, 1]


@pytest.mark.parametrize(
    ("source", "cause"),
    [
        ("", "defines no task"),
        ("def task(:", r"SyntaxError: .*own_\w+\.py, line 15"),
        ("import absent_package", r"No module named 'absent_package' \(\S+own_\w+\.py, line 15\)"),
        ("raise SystemExit(3)", "SystemExit: 3"),
        ("task = nn.Linear(2, 2)", "is a Linear; a task is a subclass"),
        ("task = nn.Linear", "is the class Linear"),
        ("def task(): return nn.Linear(2, 2)", "returns a Linear"),
        ("class task(Task): pass", "abstract methods.*build_model"),
        (with_method("__init__(self): self.setup.part"), "reads self.setup before it has one"),
        (with_method("check_data(self): open('absent.csv')"), "check_data failed: FileNotFoundError"),
        (with_method("build_model(self): pass"), "must return a torch.nn.Module, not None"),
        (with_method("build_model(self): return nn.LazyLinear(9)"), "weight has no values yet"),
        (with_method("build_model(self): return nn.Linear(9, 9, dtype=torch.cfloat)"), "is torch.complex64"),
        (with_method("build_model(self): return super().build_model().requires_grad_(False)"), "unfreeze"),
        (with_method("train(self, model): pass"), "train failed: TypeError: .*takes 2 positional"),
        (
            with_method("train(self, model, turn): model(torch.ones(3))"),
            r"train failed: RuntimeError: .*cannot be multiplied.* \(\S+own_\w+\.py, line 16\)$",
        ),
        (with_method("train(self, model, turn): return self.build_model()"), "in place"),
        (with_method("train(self, model, turn): model[1] = nn.Linear(2, 2)"), "reshaped 1.weight"),
        (
            with_method("build_model(self): m = super().build_model(); m[1].requires_grad_(False); return m"),
            "changed 1.weight, which build_model froze",
        ),
        (with_method("evaluate(self, model): return 0.5"), "evaluate must return a dict"),
        (with_method("evaluate(self, model): return {'a': [1, 2]}"), "one number for each name"),
        (with_method("losses(self, model, turn): return {'a': 0.5}"), "give a as a tensor of one value"),
        (with_method("segments(self): return {'head': 'haed.'}"), "prefix 'haed.', but no tensor has"),
        (with_method("config(self): return {'a': object()}"), "config is not JSON data"),
    ],
)
def test_a_mistake_is_named_in_one_line(write_task, source, cause):
    with pytest.raises(InputError, match=cause) as caught:
        use(write_task(source))
    assert "\n" not in str(caught.value)


def test_extra_state_sparse_gradients_and_a_frozen_head_are_no_mistakes(write_task):
    source = """
        class Noted(nn.Sequential):
            def get_extra_state(self): return {"version": 2}
            def set_extra_state(self, state): assert state == {"version": 2}

        class task(Sound):
            def build_model(self):
                frozen = nn.Linear(2, 2).requires_grad_(False)
                return Noted(nn.Embedding(100, 100, sparse=True), nn.Linear(100, 100), frozen)

            def losses(self, model, turn):
                return {"rows": model[0](torch.tensor([3])).sum(), "frozen": model[2].bias.sum()}
    """
    assert use(write_task(source))["0.weight"].sum(1).tolist() == [0] * 3 + [100] + [0] * 96


def test_the_seed_fixes_the_first_model(write_task):
    reference = write_task("task = Sound")
    models = [
        Learner(load_task(reference, TaskSetup(seed=seed))).checkpoint().to_bytes() for seed in (1, 1, 2)
    ]
    assert models[0] == models[1] != models[2]
