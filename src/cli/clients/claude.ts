import { join } from "node:path";
import { parseConfig } from "../../config/file/parse.js";
import { readText } from "../../config/file/reader.js";
import type { Common } from "../daemon/client.js";
import { localSettings } from "../editing/files.js";
import { openDocument } from "./document.js";

const SETTING = "disabledMcpjsonServers";

/**
 * Claude Code starts a project's `.mcp.json` by itself, and would have those servers twice. This is the edit to its
 * personal settings there that leaves them to the gateway; none if there is nothing to switch off.
 */
export function leaveToGateway(flags: Common, workspace: string) {
  const text = readText(join(workspace, ".mcp.json"), localSettings(flags));
  const all = text === undefined ? [] : parseConfig(text).servers.map(({ name }) => name);
  const settings = openDocument(flags, join(workspace, ".claude", "settings.local.json"));
  const off = [settings.at()[SETTING] ?? []].flat();
  const names = all.filter((name) => name !== "patchbay" && !off.includes(name));
  if (!names.length) return undefined;
  const value = [...off, ...names];
  return { file: settings.file, names, config: { [SETTING]: value }, text: settings.with([], { [SETTING]: value }) };
}
