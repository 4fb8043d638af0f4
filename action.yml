name: shadowverbs
description: Install shadowverbs, an RDMA device in user space, and run tests on it
branding:
  icon: cpu
  color: gray-dark

inputs:
  run:
    description: A shell command to run with the device. Without it, shadowverbs is only installed.
    required: false
    default: ""
  trace:
    description: The faults to inject, as a file or the name of a shipped trace
    required: false
    default: ""
  profile:
    description: The kind of device to imitate
    required: false
    default: ""
  check:
    description: Whether misuse of verbs fails the step ("true" or "false")
    required: false
    default: "false"

outputs:
  prefix:
    description: Where shadowverbs is installed. Later steps have it in PATH and CMAKE_PREFIX_PATH.
    value: ${{ steps.install.outputs.prefix }}

runs:
  using: composite
  steps:
    - id: install
      name: Install shadowverbs
      shell: bash
      run: '"$GITHUB_ACTION_PATH/tools/dev/action.sh" install'
    - name: Run with the device
      if: inputs.run != ''
      shell: bash
      # Inputs travel as variables, so that none is read as part of the script.
      env:
        INPUT_RUN: ${{ inputs.run }}
        INPUT_TRACE: ${{ inputs.trace }}
        INPUT_PROFILE: ${{ inputs.profile }}
        INPUT_CHECK: ${{ inputs.check }}
      run: '"$GITHUB_ACTION_PATH/tools/dev/action.sh" run'
