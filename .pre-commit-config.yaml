# The project's own pinned tools, so that a commit and CI agree.
repos:
  - repo: local
    hooks:
      - id: format
        name: ruff and clang-format
        entry: make format
        language: system
        types_or: [python, pyi, c++]
        pass_filenames: false
      - id: ruff
        name: ruff check
        entry: .venv/bin/ruff check
        language: system
        types_or: [python, pyi]
