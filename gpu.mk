# `make gpu`: everything that needs a CUDA device, offline, in four stages. See docs/cuda.md.

# The project's environment if there is one, else the machine's own Python.
GPU_PYTHON ?= $(firstword $(wildcard .venv/bin/python) python3)
GPU_STAGES := smoke tests benchmark sweep
GPU_RUN = $(GPU_PYTHON) -m benchmarks.gpu.stages --out "$${OUT:-out}" $(if $(filter-out 0,$(DRY_RUN)),--dry-run) \
	$(if $(GPU_JOBS),--jobs $(GPU_JOBS)) $(if $(GPU_SECONDS),--seconds $(GPU_SECONDS))

.PHONY: gpu $(GPU_STAGES:%=gpu-%)

# A stage that fails does not stop the others.
gpu:
	@$(GPU_RUN) $(GPU_STAGES)

$(GPU_STAGES:%=gpu-%): gpu-%:
	@$(GPU_RUN) $*
