#!/bin/sh
# Pins every dependency, for Python 3.14. Run it after changing pyproject.toml; add --upgrade for newer versions.
set -eu
cd "$(dirname "$0")/.."
pin() {
    uv pip compile pyproject.toml --quiet --universal --python-version 3.14 --no-annotate \
        --custom-compile-command scripts/pin_requirements.sh "$@"
}
pin --extra postgres --extra dev --output-file requirements-dev.txt "$@"
pin --extra postgres --constraint requirements-dev.txt --output-file requirements.txt "$@"
