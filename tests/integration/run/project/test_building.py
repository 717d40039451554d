"""A project with a C extension, built with a real compiler."""

import shutil

PROJECT = {
    "pyproject.toml": """
        [project]
        name = "lab"
        version = "1.5"
        [build-system]
        requires = ["setuptools>=74.1"]
        build-backend = "setuptools.build_meta"
        [tool.setuptools]
        packages = ["lab"]
        ext-modules = [{ name = "lab._fast", sources = ["lab/fast.c"] }]
        [tool.oddout.backends.cpu]
        platform = "cpu"
    """,
    "lab/__init__.py": "from lab._fast import ANSWER",
    "lab/fast.c": """
        #include <Python.h>
        static PyModuleDef fast = {PyModuleDef_HEAD_INIT, "_fast"};
        PyMODINIT_FUNC PyInit__fast(void) {
            PyObject *module = PyModule_Create(&fast);
            PyModule_AddIntConstant(module, "ANSWER", 42);
            return module;
        }
    """,
    "suite/__init__.py": "",  # so pytest puts the unbuilt source first on the path
    "suite/test_it.py": """
        import importlib.metadata, lab
        def test_it(): assert (lab.ANSWER, importlib.metadata.version("lab")) == (42, "1.5")
    """,
}


def check_builds_when_needed(project):
    def answer(code=0):
        return project.oddout("exec", "cpu", "--", "python", "-Pc", program, code=code)

    program = "import lab; print('answer', lab.ANSWER)"
    project.write(PROJECT)
    assert "building the project" in project.oddout("run", "cpu")
    assert not list(project.root.rglob("*.so"))
    project.write({"suite/test_it.py": "", "README.md": ""})
    assert "building" not in answer()
    project.write({"lab/fast.c": PROJECT["lab/fast.c"].replace("42", "43")})
    assert "answer 43" in answer()
    project.write({"lab/fast.c": PROJECT["lab/fast.c"].replace("42", "no_such_name")})
    assert "no_such_name" in answer(code=3)


def test_on_the_host(project, unavailable):
    if not shutil.which("cc"):
        unavailable("Building an extension needs a C compiler")
    project.env["ODDOUT_RUNNER"] = "host"
    check_builds_when_needed(project)
