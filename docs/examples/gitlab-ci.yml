# Fails a merge request that makes a program slower. Add this to .gitlab-ci.yml, set the variable
# PERFPIPE_URL to a Git URL of perfpipe, and change the lines marked "yours".
#
# The runner must let containers call perf_event_open. For the Docker executor, in config.toml:
#   [runners.docker]
#   cap_add = ["PERFMON"]
profile:
  image: rust:latest
  rules:
    - if: $CI_PIPELINE_SOURCE == "merge_request_event"
  variables:
    GIT_DEPTH: "0"
  script:
    - git clone --depth 1 "$PERFPIPE_URL" /tmp/perfpipe
    - cargo install --locked --path /tmp/perfpipe
    - git worktree add --force --detach /tmp/base "$CI_MERGE_REQUEST_DIFF_BASE_SHA"
    - make -C /tmp/base CFLAGS='-O2 -g' # yours
    - make CFLAGS='-O2 -g' # yours
    - /tmp/perfpipe/scripts/ci-profile --runs 10 --fail-above 5% '/tmp/base/app input' './app input' # yours
  # An inconclusive comparison is a warning.
  allow_failure:
    exit_codes: 3
  artifacts:
    when: always
    expose_as: profile
    paths:
      - profile/
