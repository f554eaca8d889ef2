# `make gpu`: everything that needs a CUDA device, offline. See docs/cuda.md.

# The project's environment if there is one, else the machine's own Python.
GPU_PYTHON ?= $(firstword $(wildcard .venv/bin/python) python3)
# Most of the time goes into compiling kernels on the CPU, so the tests take this many processes,
# and the cross-check twice as many.
GPU_JOBS ?= $(shell n=$$(($$(nproc) / 2)); echo $$((n < 1 ? 1 : n > 8 ? 8 : n)))
GPU_OUT = $${OUT:-out}
GPU_LOGS = build/gpu
GPU_RUN = XLA_PYTHON_CLIENT_PREALLOCATE=false PYTHONUNBUFFERED=1 TRITON_INTERPRET=0 $(GPU_PYTHON)

.PHONY: gpu gpu-device gpu-install gpu-tests gpu-crosscheck gpu-benchmark

# A step that fails does not stop the others. The benchmark has the machine to itself.
gpu: gpu-device
	@rm -rf $(GPU_LOGS) && mkdir -p $(GPU_LOGS) "$(GPU_OUT)"
	@status=0; \
	$(MAKE) --no-print-directory -k -j 3 gpu-install gpu-tests gpu-crosscheck || status=1; \
	$(MAKE) --no-print-directory gpu-benchmark || status=1; \
	tail -n +1 $(GPU_LOGS)/*.log | tee "$(GPU_OUT)/gpu.txt"; \
	echo "make gpu: $$([ $$status = 0 ] && echo passed || echo FAILED)" | tee -a "$(GPU_OUT)/gpu.txt"; \
	exit $$status

gpu-device:
	@$(GPU_RUN) -c "import sys, torch; torch.cuda.is_available() or sys.exit('make gpu needs a CUDA device, and PyTorch sees none')"

# Into a folder of its own, which leaves the environment as it was. The other steps run from the checkout.
gpu-install:
	$(GPU_RUN) -m pip install --no-index --no-build-isolation --no-deps --target $(GPU_LOGS)/site . \
		> $(GPU_LOGS)/install.log 2>&1

gpu-tests:
	seq $(GPU_JOBS) | xargs -P $(GPU_JOBS) -I K sh -c 'GRIDTRUTH_SHARD=K/$(GPU_JOBS) OMP_NUM_THREADS=2 $(GPU_RUN) \
		-m pytest -q -rfEs -p no:cacheprovider -m "cuda and not slow" tests/triton_backend > $(GPU_LOGS)/tests-K.log 2>&1'

gpu-crosscheck:
	$(GPU_RUN) -m crosscheck run --device cuda --jobs $$((2 * $(GPU_JOBS))) --json "$(GPU_OUT)/crosscheck.json" \
		> $(GPU_LOGS)/crosscheck.log 2>&1

gpu-benchmark:
	$(GPU_RUN) -m benchmarks.gpu > $(GPU_LOGS)/benchmark.log 2>&1
