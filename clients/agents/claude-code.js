import { anthropicMessages } from "../apis.js";
import { MODEL_URL } from "../model.js";

const json = (value) => `${JSON.stringify(value, null, 2)}\n`;

export default {
  api: anthropicMessages,
  command: (prompt) => ["claude", "-p", prompt, "--allowedTools", "mcp__db", "mcp__patchbay"],
  env: {
    ANTHROPIC_BASE_URL: MODEL_URL,
    ANTHROPIC_API_KEY: "none",
    ENABLE_TOOL_SEARCH: "false",
    CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC: "1",
  },
  tool: (server, name) => ({ name: `mcp__${server}__${name}` }),
  serversFile: ".claude.json",
  answersQuestions: /was not run: .*dismissed/,
  hasSessionsOverHttp: true,
  // Its files take no comments. A server inherits the whole environment, so the entry does not name the password.
  files: ({ command, args, denies }) => ({
    ".claude.json": json({
      hasCompletedOnboarding: true,
      mcpServers: { db: { type: "stdio", command, args, env: {} } },
    }),
    ".claude/settings.json": json({
      cleanupPeriodDays: 60,
      permissions: { allow: ["Bash(git status)"], deny: ["Read(./.env)", ...(denies ? ["mcp__db__drop_all"] : [])] },
    }),
  }),
  /** Claude Code keeps its own records in this file, and rewrites it on each run. */
  rewrites: ".claude.json",
};
