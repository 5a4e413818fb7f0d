import { join, resolve } from "node:path";
import { foldersOf, resolveSettings, type Settings } from "../config/settings.js";
import { loadSettings } from "../config/settings-file.js";
import { findWorkspace } from "../config/workspace.js";
import { realFolder } from "../util/paths.js";

/** The flags that commands have in common. A process runs one command, and `main` fills these in before it does. */
export const commonFlags: { home?: string; json?: boolean } = {};

export const stateFolder = (): string => foldersOf(commonFlags.home).state;

/** The workspace of an agent that works in this folder. */
export const workspaceAt = (folder = "."): string => findWorkspace(realFolder(folder));

/** The `.mcp.json` of the current folder's workspace. It may not exist. */
export const workspaceFile = (): string => join(workspaceAt(), ".mcp.json");

/** The arguments that lead another `patchbay` process to the same home. */
export const homeArgs = (): string[] => (commonFlags.home ? ["--home", resolve(commonFlags.home)] : []);

/** The settings that a daemon started from here would have. Throws if the file or a variable has a mistake. */
export const localSettings = (): Settings => resolveSettings(loadSettings({ home: commonFlags.home }, process.env));

/** Those of these variables that no command in `settings.json` supplies, so that the user has to set them. */
export function notFromSecrets(variables: string[]): string[] {
  if (!variables.length) return variables;
  const { secrets } = localSettings();
  return variables.filter((name) => !Object.hasOwn(secrets, name));
}
