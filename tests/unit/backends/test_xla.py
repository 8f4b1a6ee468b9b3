from trainmark.backends.xla import Instruction, Program, Traced, describe, xla_events

FORWARD, BACKWARD = "jit(step)/jvp(net)/", "jit(step)/transpose(jvp(net))/"
PROGRAM = Program(
    "jit_step",
    {
        "merged": [
            Instruction("sum", "reduce", BACKWARD + "reduce_sum"),
            Instruction("less", "subtract", "jit(step)/sub", ("sum",)),
        ],
        "main": [
            Instruction("scaled", "multiply", "jit(step)/mul"),
            Instruction("out", "dot", FORWARD + "dot_general", ("scaled",)),
            Instruction("slope", "multiply", BACKWARD + "mul", ("out",)),
            Instruction("rewritten", "convolution", "", ("slope", "scaled")),
            Instruction("mean", "all-reduce", "jit(step)/psum", ("rewritten",)),
            Instruction("decayed", "multiply", "jit(step)/mul"),
            Instruction("kernel", "subtract", "jit(step)/sub", ("mean", "decayed")),
            Instruction("bias", "fusion", "jit(step)/sub", ("slope",), ("merged",)),
            Instruction("loop", "while", "jit(step)/while"),
        ],
    },
)


def test_phases_follow_from_names_and_from_what_depends_on_a_gradient():
    found = describe(PROGRAM)
    assert found["loop"] is None
    main = [each.name for each in PROGRAM.computations["main"][:-1]]
    assert {name: (found[name].phase, found[name].name) for name in main} == {
        "scaled": ("forward", "mul"),
        "out": ("forward", "dot"),
        "slope": ("backward", "mul (backward)"),
        "rewritten": ("backward", "convolution (backward)"),
        "mean": ("communication", "all-reduce"),
        "decayed": ("update", "mul (update)"),
        "kernel": ("update", "sub (update)"),
        "bias": ("update", "fused sub (update)"),
    }
    assert {name: found[name].fused for name in main if found[name].fused} == {
        "bias": ("backward", "update")
    }


def test_an_operator_lasts_until_its_threads_end_and_an_unknown_one_has_no_phase():
    def traced(name, start, end, **stats):
        return Traced(name, start, end, 0, stats, on_gpu=False)

    events = xla_events(
        [
            traced("out", 1, 2, hlo_op="out", hlo_module="jit_step", _p=7),
            traced("end: out", 5, 5, _c=7),
            traced("dot.3", 6, 7, hlo_op="dot.3", hlo_module="jit_gone"),
        ],
        [PROGRAM],
    )
    found = [(each.name, each.start, each.end, each.phase) for each in events]
    assert found == [("dot", 1, 5, "forward"), ("dot", 6, 7, None)]
