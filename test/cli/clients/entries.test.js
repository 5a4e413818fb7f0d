// How each client's entries are translated to the global file, and back.
import { describe, expect, test } from "vitest";
import { CLIENTS } from "../../../src/cli/clients/clients.ts";
import { differencesOf, fieldsOf, mergedKeys } from "../../../src/cli/clients/entries/merge.ts";

const url = "http://127.0.0.1:1/mcp";

describe("an imported entry", () => {
  test.for([
    [
      "gemini",
      "a dollar sign that starts no variable",
      { url: `${url}/pa$sWord/$KEY` },
      { url: `${url}/pa$sWord/\${KEY}` },
    ],
    [
      "claude-code",
      "the whole environment and its long patience",
      { command: "x" },
      { command: "x", inheritEnv: true, timeout: "30m" },
    ],
    [
      "claude-code",
      "a time-out in milliseconds",
      { type: "sse", url, timeout: 2000 },
      { type: "sse", url, timeout: "2s" },
    ],
    [
      "claude-code",
      "blocked tools",
      { url, toolPermissions: { a: "blocked", b: "ask" } },
      { url, excludeTools: ["a"] },
    ],
    [
      "codex",
      "both forms of env_vars, and its time-outs",
      {
        command: "x",
        env_vars: ["A", { name: "B", source: "local" }],
        tool_timeout_sec: 900,
        startup_timeout_ms: 1500,
      },
      { command: "x", inheritEnv: ["A", "B"], timeout: "900s", startTimeout: "1500ms" },
    ],
    [
      "codex",
      "its three kinds of header",
      { url, http_headers: { A: "a" }, env_http_headers: { B: "B_VAR" }, bearer_token_env_var: "T" },
      { url, headers: { A: "a", B: "${B_VAR}", Authorization: "Bearer ${T}" } },
    ],
    [
      "codex",
      "text that only looks like a variable",
      { command: "x", args: ["${A}"] },
      { command: "x", args: ["$${A}"] },
    ],
    [
      "codex",
      "names that only look like globs",
      { command: "x", enabled_tools: ["a*"] },
      { command: "x", includeTools: ["a\\*"] },
    ],
    [
      "codex",
      "paths that start where the agent works",
      { command: "./run", cwd: "sub" },
      { command: "${workspaceFolder}/sub/run", cwd: "${workspaceFolder}/sub" },
    ],
    [
      "gemini",
      "its URL, which wins over a command",
      { command: "x", httpUrl: url, timeout: 500 },
      { url, timeout: "500ms" },
    ],
    [
      "gemini",
      "no variable that it refuses to set",
      { command: "x", env: { NODE_OPTIONS: "-r x", A: "$B" }, includeTools: ["a(b)"] },
      { command: "x", env: { A: "${B}" }, inheritEnv: true, includeTools: ["a"] },
    ],
    [
      "opencode",
      "the newer form",
      {
        type: "remote",
        url,
        disabled: true,
        timeout: { startup: 5000, execution: 9000 },
        oauth: { client_id: "{env:I}" },
      },
      { url, disabled: true, timeout: "9s", startTimeout: "5s", oauth: { clientId: "${I}" } },
    ],
    [
      "cursor",
      "its auth",
      { url, auth: { CLIENT_ID: "i", CLIENT_SECRET: "${env:S}", scopes: ["a"] } },
      { url, oauth: { clientId: "i", clientSecret: "${env:S}", scopes: ["a"] } },
    ],
    [
      "cursor",
      "a restriction in another client's spelling",
      { url, disabledTools: ["a"] },
      { url, disabledTools: ["a"] },
    ],
    [
      "vscode",
      "paths that start at home",
      { command: "x", envFile: ".env" },
      { command: "x", envFile: "${userHome}/.env", inheritEnv: true },
    ],
  ])("of %s keeps %s", ([client, , written, entry]) => {
    expect(CLIENTS[client].import(written)).toMatchObject({ obstacle: undefined });
    expect(CLIENTS[client].import(written).entry).toEqual(entry);
  });

  test.for([
    ["claude-code", { command: "x", cwd: "/ignored", alwaysLoad: true }, ["cwd", "alwaysLoad"]],
    [
      "codex",
      { command: "x", required: true, tools: { a: { output_token_limit: 5 } } },
      ["tools.a.output_token_limit", "required"],
    ],
    ["gemini", { url, trust: true, oauth: { tokenUrl: url } }, ["oauth.tokenUrl", "trust"]],
  ])("of %s names the keys that it leaves out", ([client, written, dropped]) => {
    expect(CLIENTS[client].import(written).dropped).toEqual(dropped);
  });

  test.for([
    ["vscode", { command: "docker", args: ["run", "x"], sandboxEnabled: true }, "container"],
    ["vscode", { url, sandbox: { network: {} } }, "remote server"],
    ["claude-code", { url, headersHelper: "x" }, "headersHelper"],
    ["claude-code", { type: "ws", url }, "ws"],
    ["codex", { command: "x", env_vars: [{ name: "A", source: "remote" }] }, "remote"],
    ["gemini", { url, authProviderType: "google_credentials" }, "Google"],
    ["opencode", { type: "local", command: ["x", "{file:key}"] }, "{file:"],
    ["cursor", { command: "x", blockedTools: ["a"] }, "blockedTools"],
  ])("of %s with %j cannot leave it", ([client, written, cause]) => {
    expect(CLIENTS[client].import(written).obstacle).toContain(cause);
  });
});

describe("an entry on its way back", () => {
  const back = (client, entry) => CLIENTS[client].export(fieldsOf(entry));
  const command = { command: "x", args: ["${workspaceFolder}/a", "$${b}"], env: { A: "${A}" } };

  test.for([
    ["claude-code", { type: "stdio", command: "x", args: ["./a", "${b}"], env: { A: "${A}" } }],
    ["codex", { command: "x", args: ["./a", "${b}"], env_vars: ["A"] }],
    ["opencode", { type: "local", command: ["x", "./a", "${b}"], environment: { A: "{env:A}" } }],
    ["cursor", { command: "x", args: ["${workspaceFolder}/a", "${b}"], env: { A: "${env:A}" } }],
  ])("has the spelling of %s", ([client, entry]) => {
    expect(back(client, command)).toEqual({ entry, lost: [] });
  });

  test.for([
    ["codex", { command: "x", args: ["${A}"] }, "${A}"],
    ["codex", { command: "x", excludeTools: ["a*"] }, "excludeTools"],
    ["claude-code", { command: "x", includeTools: ["a"] }, "includeTools"],
    ["gemini", { command: "x", pin: true }, "pin"],
    ["claude-code", { command: "x", confirm: "destructive" }, "confirm"],
    ["cursor", { command: "x", overrides: { a: { description: "b" } } }, "overrides"],
    ["claude-desktop", { url }, "url"],
  ])("says what %s cannot write of %j", ([client, entry, lost]) => {
    expect(back(client, entry).lost).toEqual([lost]);
  });
});

describe("two clients' copies of a server", () => {
  const limits = { timeout: 600_000, startTimeout: 60_000 };
  const merged = (own, other) =>
    mergedKeys(fieldsOf({ command: "x", ...own }), fieldsOf({ command: "x", ...other }), limits);

  test("cannot correct one tool in two ways", () => {
    const [a, b] = ["a", "b"].map((description) => ({ overrides: { tool: { description } } }));
    expect(() => merged(a, b)).toThrow('other "overrides" for its tool "tool"');
  });

  test("do not differ by how they spell a variable", () => {
    const [a, b] = [{ env: { A: "${env:B}", C: "${C}" } }, { env: { A: "${B}" }, inheritEnv: ["C"], args: [] }];
    expect(differencesOf(fieldsOf({ command: "x", ...a }), fieldsOf({ command: "y", ...b }))).toEqual(["command"]);
  });

  test.for([
    [{ excludeTools: ["a"] }, { excludeTools: ["b"] }, { excludeTools: ["a", "b"] }],
    [{ includeTools: ["get_*", "put"] }, { includeTools: ["get_a", "drop"] }, { includeTools: ["get_a"] }],
    [{ includeTools: ["a"] }, {}, {}],
    [{}, { timeout: "900s" }, { timeout: "900s" }],
    [{}, { timeout: "5s" }, {}],
    [{}, { confirm: "destructive" }, { confirm: "destructive" }],
    [{ confirm: "destructive" }, { confirm: ["a"] }, { confirm: ["destructive", "a"] }],
    [{ overrides: { a: {} } }, { overrides: { b: {} } }, { overrides: { a: {}, b: {} } }],
    [{ inheritEnv: ["A"] }, { inheritEnv: ["B"] }, { inheritEnv: ["A", "B"] }],
    [{ inheritEnv: false }, { inheritEnv: true }, {}],
  ])("%j and %j merge to %j", ([own, other, changes]) => {
    expect(merged(own, other)).toEqual(changes);
  });
});
