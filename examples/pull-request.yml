# A GitHub workflow: does this pull request slow training down?
name: training-speed
# Not pull_request_target, since the job runs the branch's code.
on: pull_request
permissions:
  contents: read

jobs:
  race:
    runs-on: ubuntu-latest
    timeout-minutes: 30
    steps:
      # This gives the pull request merged into its base, and at depth 2 that base too.
      - uses: actions/checkout@v4
        with:
          fetch-depth: 2
          persist-credentials: false
      - uses: actions/setup-python@v5
        with:
          python-version: "3.11"
      - name: Install trainmark, and what the script needs
        # PyPI's PyTorch includes several gigabytes of CUDA, and this runner has no GPU.
        env:
          PIP_EXTRA_INDEX_URL: https://download.pytorch.org/whl/cpu
        # Install your own project with --editable too, or both sides would import the same copy.
        run: pip install --editable . torch
      - name: Race the base against the pull request
        shell: bash
        # The merge's first parent is the base, so no branch's name ever reaches the shell.
        # Status 1 is `slower`, or a side that failed. Status 3 is inconclusive, and passes.
        run: |
          trainmark ab --a "--revision HEAD^1" --b "" --budget 5m --markdown \
            -- python examples/train.py \
            | tee -a "$GITHUB_STEP_SUMMARY" || [ $? = 3 ]
      - uses: actions/upload-artifact@v4
        if: always()
        with:
          name: trainmark-results
          path: trainmark-results
