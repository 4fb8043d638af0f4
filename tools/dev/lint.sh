# shellcheck shell=bash disable=SC2154
# The linters, for ./dev.

# files PATTERN...: ours, committed or not.
files() {
  local file
  git ls-files --cached --others --exclude-standard -- "$@" | while read -r file; do
    if [[ -f $file ]]; then echo "$file"; fi
  done
}

cxx_files() { files '*.c' '*.cpp' '*.h'; }

compiled_files() {
  sed -n "s|^ *\"file\": \"$PWD/\(.*\)\",\?\$|\1|p" build-lint/compile_commands.json |
    grep -v '^build-lint/' | sort -u
}

lint() {
  local failed=()
  cxx_files | xargs clang-format --dry-run --Werror || failed+=(clang-format)
  files dev .ci/run '*.sh' | xargs shellcheck --external-sources || failed+=(shellcheck)
  files 'tools/*.py' | xargs mypy --strict --allow-untyped-decorators --cache-dir=/dev/null || failed+=(mypy)
  if command -v ruff >/dev/null; then
    files '*.py' | xargs ruff check --no-cache || failed+=(ruff)
  else
    echo "dev: Python is not checked, as ruff is not installed"
  fi
  if command -v actionlint >/dev/null; then
    tools/dev/lint_action.sh || failed+=(actionlint)
  else
    echo "dev: action.yml is not checked, as actionlint is not installed"
  fi
  compiled_files | xargs -P "$jobs" -n 1 tools/dev/tidy.sh || failed+=(clang-tidy)
  if ((${#failed[@]})); then
    echo "dev: lint failed: ${failed[*]}" >&2
    return 1
  fi
}
