"""%%brook cells in a real IPython shell."""

import pickle
import subprocess
import sys
import warnings

import numpy as np
import pytest

import pystream as ps

interactiveshell = pytest.importorskip("IPython.core.interactiveshell")

X = np.arange(4, dtype="float32")
APPLY = "kernel void apply(float x<>, out float y<>) { y = f(x); }"


def scaling(name="f", factor=2):
    return f"float {name}(float x) {{ return {factor} * x; }}"


class Notebook:
    def __init__(self, shell, capsys):
        self.shell, self.names, self._capsys = shell, shell.user_ns, capsys

    def attempt(self, source, options="", cell_id=None):
        """Returns the cell's error, if any, and all that it printed."""
        result = self.shell.run_cell(f"%%brook {options}\n{source}", True, cell_id=cell_id)
        return result.error_in_exec, "".join(self._capsys.readouterr())

    def run(self, source, options="", cell_id=None):
        assert self.attempt(source, options, cell_id) == (None, "")

    def factor(self, name="apply"):
        """Each kernel here multiplies by a constant."""
        result = self.names[name](X)
        np.testing.assert_array_equal(result, result[1] * X)
        return result[1]


@pytest.fixture
def notebook(capsys, tmp_path, monkeypatch):
    from traitlets.config import Config

    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("IPYTHONDIR", str(tmp_path / "ipython"))
    monkeypatch.setitem(sys.modules, "__main__", sys.modules["__main__"])  # The shell replaces it.
    config = Config({"HistoryManager": {"enabled": False}})
    shell = interactiveshell.InteractiveShell.instance(config=config)
    shell.run_cell("%load_ext pystream", True).raise_error()
    yield Notebook(shell, capsys)
    interactiveshell.InteractiveShell.clear_instance()


def test_a_cell_defines_its_kernels_and_structs(notebook):
    notebook.run(f"struct Pair {{ int a; float b; }};\n{scaling()}\n{APPLY}", "-m module")
    assert notebook.factor() == 2
    assert notebook.names["Pair"] == np.dtype([("a", "int32"), ("b", "float32")])
    assert notebook.names["module"].apply is notebook.names["apply"]
    assert "f" not in notebook.names


def test_later_cells_use_everything_from_earlier_ones(notebook):
    notebook.run("#define ONE 1\n#define PLUS(a, b) \\\n ((a) + (b)) // sum\nenum { ZERO };")
    notebook.run("typedef struct { float v; } Box;\nconst float table[] = {ONE, PLUS(ONE, 1)};")
    notebook.run("Box box(float v) { Box b = {v}; return b; }")
    notebook.run("kernel void first(float x<>, out float y<>) { y = box(x).v * table[1]; }")
    first = notebook.names["first"]
    notebook.run("kernel void apply(float x<>, out float y<>) { Box b; first(x, b.v); y = b.v; }")
    assert notebook.factor() == 2
    assert notebook.names["first"] is first


@pytest.mark.parametrize("cell_id", [None, "same"])
def test_running_again_replaces_and_reaches_the_cells_that_use_it(notebook, cell_id):
    notebook.run("#ifndef K\n#define K 2\n#endif\n" + scaling("g", "K"), cell_id=cell_id)
    notebook.run("float f(float x) { return g(x); }")
    notebook.run(APPLY)
    old = notebook.names["apply"]
    notebook.run("#ifndef K\n#define K 3\n#endif\n" + scaling("g", "K"), cell_id=cell_id)
    assert notebook.factor() == 3
    np.testing.assert_array_equal(old(X), 2 * X)


@pytest.mark.parametrize("cell_id", [None, "same"])
def test_a_deleted_macro_does_not_come_back(notebook, cell_id):
    body = f"#ifdef BIG\n{scaling(factor=3)}\n#else\n{scaling()}\n#endif\n{APPLY}"
    notebook.run("#define BIG\n" + body, cell_id=cell_id)
    assert notebook.factor() == 3
    for _ in range(2):
        notebook.run(body, cell_id=cell_id)
        assert notebook.factor() == 2


def test_replacing_part_of_a_cell_keeps_the_rest(notebook):
    notebook.run(f"#define K 3\n{scaling()}\n{APPLY}")
    notebook.run("kernel void apply(float x<>, out float y<>) { y = K * x; }")
    assert notebook.factor() == 3
    notebook.run(APPLY)
    assert notebook.factor() == 2


def test_a_rename_removes_the_old_name_unless_the_user_has_taken_it(notebook):
    notebook.run(scaling())
    notebook.run(APPLY + APPLY.replace("apply", "taken"), cell_id="a")
    notebook.names["taken"] = 5
    notebook.run(APPLY.replace("apply", "renamed"), cell_id="a")
    assert ("apply" in notebook.names, notebook.names["taken"]) == (False, 5)
    error, _ = notebook.attempt("kernel void k(float x<>, out float y<>) { apply(x, y); }")
    assert "unknown function 'apply'" in str(error)


def test_cells_keep_their_own_meaning_of_a_name(notebook):
    notebook.run(f"#define K 2\n{scaling(factor='K')}\nfloat g(float x) {{ return f(abs(x)); }}")
    notebook.run(
        f"#define K 3\n{scaling(factor='K')}\nfloat abs(float x) {{ return 0; }}\n"
        "kernel void apply(float x<>, out float y<>) { y = f(x) + 10 * g(x); }"
    )
    assert notebook.factor() == 23


def test_a_struct_that_two_cells_spell_out_is_one_type(notebook):
    struct = "struct Box { float v[1]; };"
    notebook.run(struct + "float open(Box b) { return 2 * b.v[0]; }")
    notebook.run(struct + APPLY + "float f(float x) { Box b = {{x}}; return open(b); }")
    assert notebook.factor() == 2


def test_running_from_the_top_again_ignores_names_that_are_in_the_way(notebook):
    top = "float f(float N) { return 2 * N * step(-1, N); }"
    for _ in range(3):
        notebook.run(top)
        notebook.run("#define N 4\nkernel void step(out float y<>) { y = N; }")
        notebook.run(APPLY)
    assert notebook.factor() == 2


@pytest.mark.parametrize("cell_id", [None, "same"])
def test_cells_may_use_each_other(notebook, cell_id):
    notebook.run(scaling("g"), cell_id=cell_id)
    notebook.run("float f(float x) { return g(x); }")
    notebook.run(scaling("g", 3) + APPLY, cell_id=cell_id)
    assert notebook.factor() == 3


class TestErrors:
    def test_shows_the_line_and_a_caret_and_no_traceback(self, notebook):
        error, shown = notebook.attempt(
            "kernel void k(float value<>, out float y<>) {\n y = valeu;\n}"
        )
        assert isinstance(error, ps.CompileError)
        assert (error.filename, error.line, error.column) == ("<cell 2>", 3, 6)
        assert shown == (
            "<cell 2>:3:6: error: undeclared name 'valeu'; did you mean 'value'?\n"
            " y = valeu;\n     ^\n"
        )
        assert str(pickle.loads(pickle.dumps(error))) == str(error)

    @pytest.mark.parametrize(
        "faulty",
        [
            "float f(float x) { return z; }",
            "float f(float x) { return x;",
            "struct S { flot x; };",
            "const float table[] = {nothing};",
            "/* never closed",
            "#if 1",
            "#define f\n#error no",
            "x = 1",
            "def f(x): return x",
            f"{scaling()}{APPLY}\nprint(apply([1, 2]))",
            f"import numpy as np\n{APPLY}{scaling()}",
            "kernel broken { }",
            "float g(float x) return x;",
        ],
    )
    def test_a_failed_cell_loses_nothing(self, notebook, faulty):
        notebook.run(scaling() + APPLY, cell_id="a")
        kernel = notebook.names["apply"]
        error, _ = notebook.attempt(faulty, cell_id="a")
        assert error.filename == "<cell 3>"
        assert notebook.names["apply"] is kernel
        notebook.run(APPLY.replace("apply", "again"))
        assert notebook.factor("again") == 2

    def test_says_that_pythons_names_are_out_of_reach(self, notebook):
        notebook.names.update(gain=2, np=np)
        _, shown = notebook.attempt(scaling(factor="gain"))
        assert "cannot see Python's 'gain'; make it a parameter" in shown
        assert "need no prefix" in notebook.attempt(scaling(factor="np.sqrt(x)"))[1]
        assert "Python" not in notebook.attempt(scaling(factor="loss"))[1]

    def test_what_a_file_would_pass_over_is_mentioned(self, notebook):
        error, shown = notebook.attempt('#include "mine.br"\nfloat gain = 2;')
        assert error is None
        assert "<cell 2>:2:10: warning: the included file was not found" in shown
        assert "<cell 2>:3:7: warning: kernels cannot use 'gain' unless" in shown
        notebook.run(f"struct S;; struct S {{ int a; }}; static inline float f(float);{scaling()}")

    def test_a_default_after_a_missing_include_is_refused_in_later_cells(self, notebook):
        assert notebook.attempt('#include "mine.h"\n#ifndef K\n#define K 2\n#endif')[0] is None
        assert notebook.attempt(scaling())[0] is None
        assert (
            "the cell that defines 'K' has an include" in notebook.attempt(scaling(factor="K"))[1]
        )

    def test_an_earlier_macro_cannot_swallow_a_definition(self, notebook):
        notebook.run("#define K 2\n#define f(x) (3 * x)")
        for swallowed in "const float K = 4;", scaling():
            assert "expanded from macro" in str(notebook.attempt(swallowed)[0])

    def test_suggests_names_from_other_cells(self, notebook):
        notebook.run(scaling("double_it"))
        error, _ = notebook.attempt("float f(float x) { return doubel_it(x); }")
        assert "did you mean 'double_it'?" in str(error)

    def test_a_cell_that_an_edit_breaks_is_named_and_keeps_working(self, notebook):
        notebook.run(scaling(), cell_id="a")
        notebook.run(APPLY)
        error, shown = notebook.attempt(scaling("g"), cell_id="a")
        assert error is None
        assert "<cell 3> no longer compiles" in shown and "unknown function 'f'" in shown
        assert notebook.factor() == 2

    def test_a_warning_is_given_once_and_obeys_filters(self, notebook):
        doubtful = "float f(float x) { x == 1; return x; }"
        assert notebook.attempt(doubtful)[1].startswith("<cell 2>:2:22: warning:")
        notebook.run(APPLY)
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", ps.CompileWarning)
            notebook.run(doubtful)

    @pytest.mark.parametrize("options", ["--fats", "-D =1", "-m 1x", "-D 'open", "name"])
    def test_bad_options_show_the_usage(self, notebook, options):
        error, shown = notebook.attempt(scaling(), options)
        assert type(error).__name__ == "UsageError"
        assert "usage: %%brook" in shown and "Traceback" not in shown

    def test_a_kernels_fault_names_its_cell(self, notebook):
        notebook.run("\nfloat peek(float g[], float i) { return g[i]; }")
        notebook.run(
            "kernel void k(float i<>, float g[], out float y<>) { y = peek(g, i); }", "--checked"
        )
        with pytest.raises(ps.BoundsError, match="<cell 2>:3"):
            notebook.names["k"]([9], X)

    def test_host_code_in_a_pasted_program_is_passed_over(self, notebook):
        notebook.run(f'{scaling()}{APPLY} int main() {{ float s<4>; printf("}}"); }}')
        assert notebook.factor() == 2
        assert "undeclared name 'z'" in str(notebook.attempt("int g(int main) { return z; }")[0])


def test_options(notebook):
    source = scaling(factor="K") + APPLY
    notebook.names["k"] = 3
    notebook.run(source, "-D K={k} # a comment")
    assert notebook.factor() == 3
    notebook.run(APPLY.replace("apply", "later") + "\n#ifdef K\n#error leaked\n#endif")
    assert notebook.factor("later") == 3
    source = "kernel void k(float x<>, out float y<>) { y = sin(x) / x; }"
    for flag, option in [
        ("--fast-math", {"fast_math": True}),
        ("--no-optimize", {"optimize": False}),
    ]:
        notebook.run(source, flag)
        assert (
            notebook.names["k"].__reduce__()[1][1][4:7]
            == ps.compile(source, **option).k.__reduce__()[1][1][4:7]
        )


def test_includes_are_read_afresh_and_the_library_stays_out_of_the_namespace(notebook, tmp_path):
    (tmp_path / "my files").mkdir()
    for factor in 2, 3:
        default = f"#ifndef K\n#define K {factor}\n#endif"
        text = f"#ifndef MINE\n#define MINE\n{default}\n{scaling(factor='K')}{APPLY}\n#endif"
        (tmp_path / "my files" / "mine.br").write_text(text)
        notebook.run(f'#include "mine.br" // {factor}\n#include "image.br"', "-I 'my files'")
        assert notebook.factor() == factor
    assert "blur" not in notebook.names


def test_kernels_pickle_with_just_the_cells_that_they_need(notebook):
    notebook.run(scaling())
    notebook.run(scaling("unrelated") + "// a private remark")
    notebook.run("// Applies f.\n" + APPLY)
    data = pickle.dumps(notebook.names["apply"])
    assert b"private remark" not in data
    script = (
        "import pickle, sys; k = pickle.load(sys.stdin.buffer); print(k([0, 1, 2, 3]), k.__doc__)"
    )
    run = subprocess.run([sys.executable, "-c", script], input=data, capture_output=True)
    assert run.stdout.startswith(b"[0. 2. 4. 6.] Applies f."), run.stderr


def test_the_line_magic_lists_and_forgets(notebook, capsys):
    notebook.run(f"#define K 2\n{scaling()}{APPLY}")
    notebook.shell.run_cell("%reload_ext pystream\n%brook")
    assert capsys.readouterr().out == "<cell 2>: K, apply, f\n"
    notebook.shell.run_cell("%brook --forget")
    assert "apply" not in notebook.names
    assert "unknown function 'f'" in str(notebook.attempt(APPLY)[0])


def test_templates_and_overloads_serve_later_cells(notebook):
    notebook.run("""template <typename T> struct Box { T value; };
        template <typename T> T f(Box<T> box) { return 3 * box.value; }
        float f(float x) { Box<float> box = {x}; return f(box); }""")
    notebook.run("template <typename T> kernel void apply(T x<>, out T y<>) { y = f(x); }")
    assert notebook.factor() == 3
