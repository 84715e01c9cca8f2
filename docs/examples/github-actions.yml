# Fails a pull request that makes a program slower. Copy this to .github/workflows/profile.yml,
# set the variable PERFPIPE_URL to a Git URL of perfpipe, and change the lines marked "yours".
name: Profile

on: pull_request

permissions:
  contents: read

jobs:
  profile:
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v4
        with:
          ref: ${{ github.event.pull_request.base.sha }}
          path: base
          persist-credentials: false
      - uses: actions/checkout@v4
        with:
          path: new
          persist-credentials: false

      - name: Install perfpipe
        env:
          PERFPIPE_URL: ${{ vars.PERFPIPE_URL }}
        run: |
          git clone --depth 1 "$PERFPIPE_URL" perfpipe
          cargo install --locked --path perfpipe
          # Lets the job sample its own programs, in the kernel too. The machine is thrown away.
          sudo sysctl kernel.perf_event_paranoid=1

      - name: Build both sides with debug info
        run: |
          make -C base CFLAGS='-O2 -g' # yours
          make -C new CFLAGS='-O2 -g' # yours

      - name: Compare
        run: |
          status=0
          perfpipe/scripts/ci-profile --runs 10 --fail-above 5% \
            'base/app new/input' 'new/app new/input' || status=$? # yours
          cat profile/summary.md >> "$GITHUB_STEP_SUMMARY"
          if [ "$status" = 3 ]; then
            echo '::warning::The profile is inconclusive. The summary says how many runs it needs.'
          else
            exit "$status"
          fi

      - uses: actions/upload-artifact@v4
        if: ${{ !cancelled() }}
        with:
          name: profile
          path: profile/
