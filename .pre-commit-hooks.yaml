- id: closedform-check
  name: Check the equations of a manuscript
  description: Runs `closedform check` on the main files listed in `args`.
  entry: closedform check
  args: [paper.tex]
  language: python
  language_version: python3.15
  # A changed chapter or style file can only be checked through the main file that includes it.
  pass_filenames: false
  files: \.(tex|ltx|sty|cls|md|toml)$
