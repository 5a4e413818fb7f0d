import { openaiResponses } from "../apis.js";
import { MODEL_URL } from "../model.js";

export default {
  api: openaiResponses,
  command: (prompt) => ["codex", "exec", "--dangerously-bypass-approvals-and-sandbox", prompt],
  tool: (server, name) => ({ namespace: `mcp__${server}`, name }),
  serversFile: ".codex/config.toml",
  answersQuestions: /was not run: .*declined/,
  files: ({ command, args, denies, project }) => ({
    ".codex/config.toml": `# My settings
model = "stand-in"
model_provider = "local"   # no account needed

[mcp_servers.db]
# The shop's database
command = ${JSON.stringify(command)}
args = ${JSON.stringify(args)}
env_vars = ["DB_PASSWORD"]
required = true
${denies ? 'disabled_tools = ["drop_all"] # never\n' : ""}
# Where the model runs
[model_providers.local]
name = "Local"
base_url = "${MODEL_URL}/v1"
wire_api = "responses"

[projects.${JSON.stringify(project)}]
trust_level = "trusted"
`,
  }),
};
