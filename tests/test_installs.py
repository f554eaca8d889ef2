"""Each way of installing gives a working `crosscheck`, in a new environment outside the checkout.

The slow tests download the dependencies, and all but one compile the kernels.
"""

import os
import shutil
import site
import subprocess
import sys
import tarfile
import tomllib
import venv
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent
PACKAGES = tomllib.loads((ROOT / "pyproject.toml").read_text())["tool"]["scikit-build"]["wheel"]["packages"]
ONE_CASE = ("--op", "sample", "--case", "sample-linear-zeros-2d-float64")
USE_THE_PORT = """
import sys, warnings, torch, torch_impl
warnings.simplefilter("always")
for point in 0.5, 0.25:
    assert torch_impl.sample(torch.arange(2.0), torch.tensor([point])) == point
assert torch_impl.__file__.startswith(sys.prefix) and not {"jax", "tensorflow"} & set(sys.modules)
print(*torch_impl.backends())
"""
USE_THE_ORACLE = "import sys, ref_jax; assert not {'torch', 'tensorflow'} & set(sys.modules)"
USE_JAX_IMPL = """
import sys, warnings, numpy, jax_impl
warnings.simplefilter("always")
with jax_impl.record_kernels() as ran:
    for point in 0.5, 0.25:
        assert jax_impl.sample(numpy.arange(2.0), numpy.array([point])) == point
assert jax_impl.__file__.startswith(sys.prefix) and not {"torch", "tensorflow"} & set(sys.modules)
print(*ran)
"""
WARNING = "slower portable backend"

pytestmark = [
    pytest.mark.skipif(os.name != "posix", reason="the kernels are not built on Windows"),
    pytest.mark.xdist_group("installs"),
]


def run(*command, cwd, **variables):
    unset = ("PYTHONPATH", "TRITON_INTERPRET", *(name for name, value in variables.items() if value is None))
    environment = {name: value for name, value in {**os.environ, **variables}.items() if name not in unset}
    done = subprocess.run([*map(str, command)], cwd=cwd, env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done


class Environment:
    def __init__(self, folder):
        self.folder, self.bin = folder, folder / "venv" / "bin"

    def run(self, program, *arguments, **variables):
        return run(self.bin / program, *arguments, cwd=self.folder, **variables)

    def install(self, source, **variables):
        """As a user would, with an isolated build and every dependency."""
        venv.create(self.bin.parent, with_pip=True)
        self.run("pip", "install", "--no-compile", "-c", ROOT / "constraints.txt", source, **variables)

    def install_offline(self, source, **variables):
        """Borrows the running environment's packages, less gridtruth itself."""
        venv.create(self.bin.parent)
        (packages,) = self.bin.parent.glob("lib/python*/site-packages")
        for entry in (entry for folder in site.getsitepackages() for entry in Path(folder).glob("*")):
            if "gridtruth" not in entry.name and entry.name not in (*PACKAGES, "__pycache__"):
                (packages / entry.name).symlink_to(entry)
        options = "--no-index", "--no-deps", "--no-build-isolation", "--no-compile"
        self.run("python", "-m", "pip", "install", *options, source, **variables)

    def assert_portable(self):
        used = self.run("python", "-c", USE_THE_PORT)
        assert "cpu" not in used.stdout.split()
        assert used.stderr.count(WARNING) == 1
        used = self.run("python", "-c", USE_JAX_IMPL)
        assert not used.stdout.split() and used.stderr.count("slower programs") == 1

    def crosscheck(self, *options):
        done = self.run("crosscheck", "run", "--quiet", "--jobs", "1", *ONE_CASE, *options)
        assert "PASSED" in done.stdout
        return done.stdout + done.stderr


@pytest.fixture
def environment(tmp_path):
    yield Environment(tmp_path)
    shutil.rmtree(tmp_path / "venv", ignore_errors=True)  # gigabytes


@pytest.fixture(scope="module")
def sdist(tmp_path_factory):
    pytest.importorskip("scikit_build_core")
    folder = tmp_path_factory.mktemp("sdist")
    script = "import sys, scikit_build_core.build as backend; backend.build_sdist(sys.argv[1])"
    run(sys.executable, "-c", script, folder, cwd=ROOT)
    return next(folder.glob("*.tar.gz"))


@pytest.fixture
def wheel(tmp_path):
    run(sys.executable, "-m", "pip", "wheel", "--no-deps", ROOT, cwd=tmp_path)
    return next(tmp_path.glob("*.whl"))


@pytest.fixture
def git_url():
    if not (ROOT / ".git").exists():
        pytest.skip("this is not a git checkout")
    return f"git+{ROOT.as_uri()}"


def test_the_sdist_holds_the_sources_and_nothing_built(sdist):
    with tarfile.open(sdist) as archive:
        held = {Path(*Path(name).parts[1:]) for name in archive.getnames()}
    sources = {
        path.relative_to(ROOT)
        for folder in (*PACKAGES, "csrc")
        for path in (ROOT / folder).rglob("*")
        if path.suffix in (".py", ".typed", ".h", ".cpp")
    }
    assert sources | {Path(name) for name in ("CMakeLists.txt", "LICENSE", "README.md")} <= held
    assert {path.parent.name for path in ROOT.glob("*/py.typed")} == set(PACKAGES)
    assert not {part for path in held for part in path.parts} & {".venv", "build", "out", "__pycache__"}


def tools_but_no_compiler(folder):
    """A folder for `PATH`."""
    folder.mkdir()
    for tool in ("cmake", "ninja", "make", "uname"):
        if found := shutil.which(tool, path=f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"):
            (folder / tool).symlink_to(found)
    return str(folder)


def test_without_a_compiler_it_runs_on_portable_and_says_so_once(environment, sdist):
    environment.install_offline(sdist, PATH=tools_but_no_compiler(environment.folder / "tools"), CXX=None)
    environment.assert_portable()
    report = environment.crosscheck("--backend", "portable")
    assert "torch portable" in report


@pytest.mark.slow
def test_a_compiler_that_is_named_but_missing_is_no_compiler(environment, sdist):
    environment.install_offline(sdist, CXX=str(environment.folder / "no-such-compiler"))
    environment.assert_portable()


@pytest.mark.slow
def test_a_machine_with_no_build_tools_at_all(environment, sdist):
    environment.install(sdist, PATH=str(environment.bin), CXX=None)
    environment.assert_portable()
    report = environment.crosscheck()
    assert "torch portable" in report
    assert report.count("C++ extension is missing") == 1


@pytest.mark.slow
@pytest.mark.parametrize("source", ["wheel", "sdist", "git_url"])
def test_each_source_installs_with_the_kernels(environment, source, request):
    environment.install(request.getfixturevalue(source))
    used = environment.run("python", "-c", USE_THE_PORT)
    assert "cpu" in used.stdout.split()
    assert WARNING not in used.stderr
    environment.run("python", "-c", USE_THE_ORACLE)
    assert environment.run("python", "-c", USE_JAX_IMPL).stdout.startswith("cpu/")
    assert "torch cpu/" in environment.crosscheck()
