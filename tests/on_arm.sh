#!/usr/bin/env bash
# `make test-arm`: the pinned bits and the learners' tests on aarch64, under qemu.
# It needs Debian's mmdebstrap and qemu-user-static, and keeps what it downloads in .venv-arm.
set -euo pipefail
cd "$(dirname "$0")/.."
arm=$PWD/.venv-arm
host_packages=$(.venv/bin/python -c 'import site; print(site.getsitepackages()[0])')

if [ ! -e "$arm/installed" ]; then
  rm -rf "$arm"
  mkdir "$arm"
  mmdebstrap --quiet --variant=extract --architectures=arm64 \
    --include=python3.11,libstdc++6,libgomp1 bookworm "$arm/root"
  # Only packages with machine code. This torch is the last whose ARM build leaves out CUDA.
  .venv/bin/pip freeze | grep -iE '^(hypothesis|llvmlite|markupsafe|numba|numpy|pandas|psutil|pyarrow|pydantic.core|pyyaml|scipy)==' |
    xargs .venv/bin/pip install --quiet --no-compile --no-deps --target "$arm/packages" \
      --python-version 3.11 --platform manylinux_2_28_aarch64 --platform manylinux2014_aarch64 \
      torch==2.9.1
  touch "$arm/installed"
fi

# This CPU has NEON and no SVE, like Apple's.
PYTHONPATH=$arm/packages:$host_packages exec qemu-aarch64-static -cpu neoverse-n1 -L "$arm/root" \
  "$arm/root/usr/bin/python3.11" -m pytest -p no:xdist \
  tests/test_pinned.py tests/test_learners.py tests/test_tiles.py "$@"
