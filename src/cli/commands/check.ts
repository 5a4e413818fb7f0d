import { existsSync } from "node:fs";
import { join, resolve } from "node:path";
import { type Note, parseConfig, showNote } from "../../config/file/parse.js";
import { readText } from "../../config/file/reader.js";
import { folderOf } from "../../config/projects.js";
import { shownLaunch } from "../../config/trust/shown.js";
import { diagnoseSandbox } from "../../transports/stdio/sandbox/sandboxes.js";
import { Fault } from "../../util/fault.js";
import { command } from "../command.js";
import { globalFile } from "../editing/files.js";
import { resolverFor } from "../editing/inspect.js";
import { localSettings, workspaceFile } from "../invocation.js";
import { count, print } from "../output.js";

type Diagnostic = Note & { severity: "error" | "warning" };

export default command("validate a .mcp.json without starting anything; exits with 1 if it has an error")
  .argument("[file]", "by default the global file and this folder's")
  .option("--strict", "count a warning as an error")
  .examples("check", "check .mcp.json --strict")
  .action(async (given: string | undefined, flags: { strict?: boolean }) => {
    // Checking must work without a daemon that answers.
    const global = await globalFile().catch(() => localSettings().config);
    const paths = given ? [resolve(given)] : [...new Set([global, workspaceFile()])].filter(existsSync);
    if (!paths.length) throw new Fault("not_found", `there is neither ${global} nor a .mcp.json in this folder`);
    const files = paths.map((file) => checkFile(file, global));
    const ok = !files.some(({ problems }) => problems.some(({ severity }) => flags.strict || severity === "error"));
    print(
      { ok, files },
      files.flatMap(({ file, servers, problems }) => [
        ...problems.map((problem) => `${problem.severity}: ${showNote(file, problem)}`),
        `${file}: ${count(servers.length, "valid server")}, ${count(problems.length, "problem")}`,
      ]),
    );
    if (!ok) process.exitCode = 1;
  });

function checkFile(file: string, global: string) {
  const text = readText(file, localSettings());
  if (text === undefined) throw new Fault("not_found", `${file} does not exist`);
  const { servers: declared, workspaces, error, warnings } = parseConfig(text);
  if (error) return { file, servers: [], problems: [{ ...error, severity: "error" } satisfies Diagnostic] };

  const problems = warnings.map((warning): Diagnostic => ({ ...warning, severity: "warning" }));
  const groups = [
    { declared, resolveOne: resolverFor(file, global) },
    ...[...(file === global ? workspaces : [])].map(([folder, own]) => ({
      declared: own,
      resolveOne: resolverFor(join(folderOf(folder), ".mcp.json"), global),
    })),
  ];
  const entries = groups.flatMap((group) => group.declared.map((each) => ({ each, resolved: group.resolveOne(each) })));
  const surroundings = { settings: localSettings(), trust: { covering: () => undefined } };
  const servers = entries.flatMap(({ each, resolved }) => {
    const { name, fields, problem, at } = each;
    const skip = "skip" in resolved ? resolved.skip : undefined;
    // A variable that is missing here may be set where the agent runs.
    const severity = skip?.code === "invalid" ? "error" : "warning";
    if (skip) problems.push({ ...(problem ?? at!), message: `${name}: ${(problem ?? skip).message}`, severity });
    // The daemon may have another PATH, or run on another machine.
    const { sandboxProblem } = "skip" in resolved ? {} : diagnoseSandbox(resolved, surroundings);
    if (sandboxProblem) problems.push({ ...at!, message: `${name}: ${sandboxProblem}`, severity: "warning" });
    return fields && severity !== "error" ? [{ name, ...shownLaunch(fields) }] : [];
  });
  return { file, servers, problems: problems.toSorted((a, b) => a.line - b.line || a.column - b.column) };
}
