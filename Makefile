# Every target sets up what it needs in .venv. ARGS is passed on to the command that it runs.

PYTHON ?= python3
VENV := .venv
BIN := $(VENV)/bin
# Compiling every module of three frameworks ahead would take longer than installing them. Those that are
# used are compiled and kept at their first import.
unexport PYTHONDONTWRITEBYTECODE
INSTALL := $(BIN)/python -m pip install --quiet --no-compile --constraint constraints.txt
NATIVE := CMakeLists.txt $(wildcard csrc/*.* csrc/*/*.*)
# The tests run side by side, so each keeps to one thread unless it asks for more.
PYTEST := OMP_NUM_THREADS=1 $(BIN)/python -m pytest --numprocesses auto --maxprocesses 8 --dist loadgroup

.PHONY: crosscheck test test-all lint bench sanitize clean

crosscheck: $(VENV)/.installed
	$(BIN)/crosscheck run $(ARGS)

test: $(VENV)/.dev
	$(PYTEST) -m "not slow" $(ARGS)

test-all: $(VENV)/.dev
	XLA_FLAGS= $(PYTEST) $(ARGS)
	$(BIN)/crosscheck run --full

lint: $(VENV)/.dev
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/lint-imports --no-cache
	$(BIN)/mypy

bench: $(VENV)/.dev
	$(BIN)/python -m benchmarks $(ARGS)
	$(if $(ARGS),,$(BIN)/python -m benchmarks.drawing)
	$(if $(ARGS),,$(BIN)/python -m benchmarks.meshes)
	$(if $(ARGS),,$(BIN)/python -m benchmarks.jax_sampler)
	$(if $(ARGS),,$(BIN)/python -m benchmarks.tf_sampler)
	$(if $(ARGS),,$(BIN)/python -m benchmarks.harness)
	$(if $(ARGS),,$(BIN)/python -m benchmarks.growth)
	$(if $(ARGS),,$(BIN)/python -m benchmarks.patched)

# Linux, with GCC. `-S` skips the editable install's import hook, which would find the ordinary build.
sanitize: $(VENV)/.dev
	$(INSTALL) --no-build-isolation --no-deps --upgrade --target build/sanitize/site . \
		--config-settings build-dir=build/sanitize --config-settings cmake.define.GRIDTRUTH_SANITIZE=ON \
		--config-settings install.strip=false
	GRIDTRUTH_SANITIZED=1 ASAN_OPTIONS=detect_leaks=0 \
	LD_PRELOAD="$$($(CXX) -print-file-name=libasan.so) $$($(CXX) -print-file-name=libstdc++.so)" \
	PYTHONPATH="build/sanitize/site:$$($(BIN)/python -c 'import site; print(site.getsitepackages()[0])')" \
		$(BIN)/python -S -m pytest --capture=sys tests/sampling/test_properties.py \
		tests/sampling/test_schedules.py tests/sampling/test_shortcuts.py tests/meshes/test_pictures.py \
		tests/meshes/test_shapes.py tests/jax_kernels/test_binding.py tests/jax_kernels/test_batching.py \
		tests/resizing/test_kernel.py $(ARGS)

clean:
	rm -rf $(VENV) build out

# Prints nothing if there is a CMake and a Ninja already.
MISSING_TOOLS = $(foreach tool,cmake ninja,$(if $(shell command -v $(tool)),,$(tool)))

$(VENV)/.created:
	$(PYTHON) -m venv $(VENV)
	$(INSTALL) scikit-build-core nanobind $(MISSING_TOOLS)
	@touch $@

EDITABLE := $(INSTALL) --no-build-isolation --config-settings build-dir=build/native --editable

$(VENV)/.installed: $(VENV)/.created pyproject.toml constraints.txt $(NATIVE)
	@echo "Installing into $(VENV) and building the C++ kernels: a few minutes, the first time."
	$(EDITABLE) .
	@touch $@

# PyTorch's CUDA builds bring the Triton that they need; beside its CPU builds, take the oldest we support.
$(VENV)/.dev: $(VENV)/.installed
	$(EDITABLE) ".[dev]"
	$(INSTALL) --no-deps flax
	[ "$$(uname)" != Linux ] || $(BIN)/python -c "import triton" 2>/dev/null || $(INSTALL) triton==3.6.0
	@touch $@

include gpu.mk
