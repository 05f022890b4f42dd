name: Equations
on: [push, pull_request]
permissions:
  contents: read
jobs:
  check:
    runs-on: ubuntu-latest
    container: python:3.15
    steps:
      - uses: actions/checkout@v5
      # Set the repository variable CLOSEDFORM_URL to the URL of the closedform repository.
      - run: pip install "git+${{ vars.CLOSEDFORM_URL }}"
      - run: closedform check paper.tex
