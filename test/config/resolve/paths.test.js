// Folders, relative paths and commands in an entry.
import { homedir } from "node:os";
import { join } from "node:path";
import { describe, expect, test } from "vitest";
import { readConfig, readEntry } from "../../support/config.js";

describe("a global entry", () => {
  const args = [
    "${workspaceFolder}",
    "${CLAUDE_PROJECT_DIR}",
    "${PWD}",
    ".",
    "${CLAUDE_PLUGIN_ROOT}",
    "${userHome}",
    "~/a",
  ];
  const usingWorkspace = { s: { command: "./bin/x", args, cwd: "." } };

  test("has its folder variables and relative paths resolved", () => {
    const { entry, workspace, folder } = readConfig(usingWorkspace);
    expect(entry.launch).toMatchObject({
      command: join(folder, "bin/x"),
      cwd: workspace,
      args: [workspace, workspace, workspace, workspace, folder, homedir(), `${homedir()}/a`],
    });
  });

  test.for([usingWorkspace.s, { command: "x" }])("has session scope as %j", (entry) => {
    expect(readEntry(entry).scope).toBe("session");
  });

  test("has workspace scope under --global-scope shared if it uses the workspace", () => {
    expect(readConfig(usingWorkspace, { globalScope: "shared" }).entry.scope).toBe("workspace");
  });

  test("is shared under --global-scope shared if it does not use the workspace", () => {
    expect(readEntry({ command: "x" }, { globalScope: "shared" }).scope).toBe("shared");
  });

  test("that uses the workspace is skipped in a session without one", () => {
    expect(readEntry({ command: "x", args: ["."] }, { inWorkspace: false }).skip.code).toBe("no_workspace");
  });
});

test("a workspace entry is resolved against its workspace", () => {
  const local = readConfig(
    { s: { command: "x", args: ["."], cwd: "sub", envFile: "vars" } },
    { as: "workspace", files: { "work/vars": "K=v" } },
  );
  expect(local.entry).toMatchObject({
    scope: "session",
    launch: { args: ["."], cwd: join(local.workspace, "sub"), env: { K: "v" } },
  });
});

describe("a command", () => {
  test("with spaces is one word if that file exists", () => {
    const spaced = readConfig((root) => ({ s: { command: join(root, "My Tools/run") } }), {
      files: { "My Tools/run": "" },
    });
    expect(spaced.entry.launch).toMatchObject({ command: join(spaced.root, "My Tools/run"), args: [] });
  });

  test("with spaces is otherwise split into words", () => {
    expect(readEntry({ command: 'bun run "./my cli" ${A}', args: ["z"] }, { env: { A: "b c" } }).launch).toMatchObject({
      command: "bun",
      args: ["run", "./my cli", "b c", "z"],
    });
  });

  test.for([{ command: "cmd", args: ["/c", "npx", "-y"] }, { command: "cmd /c npx -y" }])(
    "loses its Windows wrapper in %j",
    (entry) => {
      expect(readEntry(entry).launch).toMatchObject({ command: "npx", args: ["-y"] });
    },
  );
});

test.for([
  { url: "http://127.0.0.1:7420/mcp?workspace=${PWD}", headers: { Authorization: "Bearer ${PATCHBAY_TOKEN}" } },
  { command: "patchbay", args: ["connect"] },
  { command: "npx -y mcp-patchbay connect" },
])("%j is skipped because it is the gateway itself", (entry) => {
  expect(readEntry(entry).skip.code).toBe("self");
});

test.for([
  [["run", "mcp", "--user", "postgres"], []],
  [["run", "mcp"], []],
  [["--directory", "mcp", "run"], ["mcp"]],
  [["--user=postgres", "./mcp"], ["mcp"]],
  [["-y", "files", "postgres"], ["postgres"]],
])("of the arguments %j, those that mean folders beside the global file are %j", ([args, meant]) => {
  const files = { "config/mcp/a": "", "config/postgres/a": "" };
  const { entry, folder } = readConfig({ s: { command: "x", args } }, { files });
  expect(entry.launch.args.filter((arg) => arg.includes(folder))).toEqual(meant.map((name) => join(folder, name)));
});

test("an argument .env of a global entry does not mean the global .env", () => {
  const args = ["--env-file", ".env", "--env-file=./.env"];
  expect(readEntry({ command: "x", args }, { files: { "config/.env": "A=1" } }).launch.args).toEqual(args);
});

test.for([
  [{}, "global", true],
  [{ cwd: "." }, "global", true],
  [{ cwd: "${workspaceFolder}/app" }, "global", true],
  [{ cwd: "/opt/tools" }, "global", undefined],
  [{ command: "node" }, "global", undefined],
  [{}, "workspace", undefined],
])("whether npx with %j in the %s file ignores the project is %s", ([fields, as, ignoresProject]) => {
  expect(readEntry({ command: "npx", args: ["notes"], ...fields }, { as }).launch.ignoresProject).toBe(ignoresProject);
});
