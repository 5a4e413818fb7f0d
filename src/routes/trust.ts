import type { Fields } from "../config/fields.js";
import { Mask, MASK, secretsIn } from "../config/mask.js";
import { about, anyObject, closed, flag, listOf, name, text, type Valid } from "../config/schema.js";
import type { Hub } from "../mounts/hub.js";
import { workspaceOf } from "../mounts/sessions.js";
import { grantTrust, revokeTrust } from "../mounts/writes.js";
import { route } from "./route.js";

const entry = closed(
  { name: text, approved: flag, launch: about(anyObject, "As written, with secrets masked"), problem: text },
  "name",
  "approved",
);
const TRUST = closed(
  {
    path: text,
    file: text,
    error: text,
    coveredBy: about(text, "A folder that is trusted as a whole and holds this one"),
    digest: about(text, "Names the entries as they are now"),
    entries: listOf(entry),
  },
  "path",
  "file",
  "digest",
  "entries",
);

export type TrustReport = Valid<typeof TRUST>;

/** The launch settings as written. A reference to a variable is no secret, and tells what the server will get. */
function shown({ command, args = [], cwd, env, envFile, inheritEnv, url, headers }: Fields): object {
  const words = [...(command?.split(" ") ?? []), ...args.map(String), url ?? ""];
  const mask = new Mask(secretsIn(words).filter((secret) => !/^\$\{[\w:.-]+\}$/.test(secret)));
  const hidden = (values: Fields["env"]) =>
    values &&
    Object.fromEntries(
      Object.entries(values).map(([key, value]) => [
        key,
        [MASK, ...(String(value).match(/\$\{[\w:.-]+\}/g) ?? [])].join(" "),
      ]),
    );
  if (!command) return { url: mask.config(url ?? ""), headers: hidden(headers) };
  return {
    command: mask.config(command),
    args: args.map((arg) => mask.config(String(arg))),
    cwd,
    env: hidden(env),
    envFile,
    inheritEnv,
  };
}

function reportOf({ config }: Hub, path: string): TrustReport {
  const { source, entries, digest } = config.approvable(path);
  const isTrusted = config.trust.judge(path);
  return {
    path,
    file: source.file,
    error: source.error,
    coveredBy: config.trust.covering(path),
    digest,
    entries: entries.map((each) => ({
      name: each.name,
      approved: isTrusted(each),
      launch: each.fields && shown(each.fields),
      problem: each.problem?.message,
    })),
  };
}

const path = about(name, "The workspace, as an absolute path");

export const TRUST_ROUTES = [
  route(
    {
      method: "GET",
      url: "/api/trust",
      summary: "A workspace's entries, and which are approved",
      input: closed({ path }, "path"),
      output: TRUST,
      errors: ["workspace_not_found"],
    },
    (input, { hub }) => reportOf(hub, workspaceOf(input.path)),
  ),

  route(
    {
      method: "POST",
      url: "/api/trust",
      summary: "Approve a workspace's entries as they are written now, or take trust back",
      input: closed(
        {
          path,
          trusted: flag,
          always: about(flag, "Also cover subfolders and later edits"),
          digest: about(text, "Refuse if the entries are no longer those shown"),
        },
        "path",
        "trusted",
      ),
      output: TRUST,
      errors: ["workspace_not_found", "invalid_config", "storage_failed"],
    },
    async (input, { hub }) => {
      // Trust in a folder that is gone can still be taken back.
      const workspace = !input.trusted && hub.config.trust.knows(input.path) ? input.path : workspaceOf(input.path);
      if (input.trusted) {
        grantTrust(hub, workspace, input.always ?? false, input.digest);
        await Promise.all(
          hub.awake().flatMap((session) => (session.workspace === workspace && session.view.settled()) || []),
        );
      } else revokeTrust(hub, workspace);
      return reportOf(hub, workspace);
    },
  ),
];
