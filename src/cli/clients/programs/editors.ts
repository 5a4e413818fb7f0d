import { existsSync } from "node:fs";
import { homedir } from "node:os";
import { isAbsolute, join } from "node:path";
import type { Fields } from "../../../config/file/fields.js";
import * as translate from "../entries/translate.js";
import { stringsOf, type Written } from "../files/document.js";
import type { Imported } from "../program.js";

/** The entries of VS Code and Cursor, which have nearly the same form. */

const HOME = "${userHome}";

/** `login` are the entry's OAuth settings, under the key `loginKey`. */
export function fromEditor(written: Written, loginKey: string): Imported {
  const { type, command, args, env, cwd, envFile, url, headers, timeout, [loginKey]: login, ...rest } = written;
  const { oauth, dropped } = translate.oauthOf(login, loginKey);
  // An editor runs the user's servers in the home folder. That matters to one that names a file there.
  const namesFile = stringsOf(args).some(
    (arg) => /[./\\]/.test(arg) && !isAbsolute(arg) && existsSync(join(homedir(), arg)),
  );
  const launch = command
    ? {
        ...translate.commandIn(HOME, { command, args, env, cwd: cwd ?? (namesFile ? HOME : undefined), envFile }),
        inheritEnv: true,
      }
    : { type: type === "sse" ? type : undefined, url, headers, oauth };
  const isSocket = /^(?:unix|pipe):/.test(stringsOf(url)[0] ?? "");
  const limit = Number(timeout) >= 1000 ? translate.milliseconds(timeout) : timeout;
  return translate.imported({ ...launch, timeout: limit }, rest, {
    dropped,
    obstacle: isSocket ? "its URL is a socket's" : undefined,
  });
}

/** `knows` matches the names of the variables that the editor expands by itself. */
export const toEditor = (fields: Fields, knows: RegExp, has: string[], more: (fields: Fields) => Written) =>
  translate.exported(
    fields,
    (name, fallback) =>
      knows.test(name)
        ? translate.reference(name)
        : translate.ofEnvironment(() => (fallback === undefined ? `\${env:${name}}` : undefined))(name, fallback),
    ["url", "headers", "envFile", ...has],
    (own) => ({ ...translate.launchOf(own), envFile: own.envFile, url: own.url, headers: own.headers, ...more(own) }),
  );
