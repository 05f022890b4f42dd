repos:
  - repo: URL  # the URL of the closedform repository
    rev: REVISION  # a tag or a commit
    hooks:
      - id: closedform-check
        args: [paper.tex]
