#!/usr/bin/env bash
# Builds the conda recipe into build/conda-package, and runs its tests.
source "$(dirname "$0")/common.sh"

enter rattler rattler-build
rattler-build build --recipe .ci/packaging/conda --channel conda-forge --output-dir build/conda-package
