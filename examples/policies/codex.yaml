# Codex CLI, with its edits in a session and its API key outside the sandbox.
#
#   sudo install -D -m 600 /dev/stdin /etc/agentrun/keys/openai   # paste the key, then Ctrl-D
#   sudo agentrun preset detect
#   sudo agentrun policy install examples/policies/codex.yaml
#   sudo agentrun setup docker --write
#   sudo systemctl reload docker
#
#   docker run --rm -it --runtime agentrun-codex -v "$PWD:/workspace" -w /workspace IMAGE \
#     codex exec --dangerously-bypass-approvals-and-sandbox 'Fix the failing test'
#
# IMAGE is any image with Codex CLI in it. The flag turns off its own sandbox,
# which needs namespaces that this one denies.
version: 1
extends: dev # package registries

filesystem:
  overlay: [/workspace]

credentials:
  - name: openai
    from: {file: /etc/agentrun/keys/openai}
    env: CODEX_API_KEY

inference:
  - provider: openai
    url: https://api.openai.com
    credential: openai
    models: ["gpt-*"]
    max_requests: 2000
