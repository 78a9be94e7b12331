# Claude Code, with its edits in a session and its API key outside the sandbox.
#
#   sudo install -D -m 600 /dev/stdin /etc/agentrun/keys/anthropic   # paste the key, then Ctrl-D
#   sudo agentrun preset detect
#   sudo agentrun policy install examples/policies/claude-code.yaml
#   sudo agentrun setup docker --write
#   sudo systemctl reload docker
#
#   docker run --rm -it --runtime agentrun-claude-code -v "$PWD:/workspace" -w /workspace \
#     -e IS_SANDBOX=1 -e CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC=1 IMAGE \
#     claude --dangerously-skip-permissions --settings '{"sandbox":{"enabled":false}}' -p 'Fix the failing test'
#
# IMAGE is any image with Claude Code in it. The settings turn off its own
# sandbox, which needs namespaces that this one denies. IS_SANDBOX lets it skip
# permission prompts as root.
version: 1
extends: dev # package registries

filesystem:
  overlay: [/workspace]

credentials:
  - name: anthropic
    from: {file: /etc/agentrun/keys/anthropic}
    env: ANTHROPIC_API_KEY

inference:
  - provider: anthropic
    url: https://api.anthropic.com
    credential: anthropic
    models: ["claude-*"]
    max_requests: 2000
