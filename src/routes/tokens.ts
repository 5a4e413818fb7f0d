import type { onRequestHookHandler } from "fastify";
import type { Config } from "../config/config.js";
import type { Runtime } from "../config/runtime.js";
import type { Mounts } from "../mounts/mounts.js";
import type { RestrictedToken } from "../mounts/policy/token.js";
import { Fault } from "../util/fault.js";
import { isWithin, realPath, workspaceOf } from "../util/paths.js";
import { about, closed, flag, listOf, name, text, type Valid } from "../util/schema.js";
import { EXAMPLES, readAmount } from "../util/units.js";
import type { Routes } from "./schema.js";

const MAX_TTL_DAYS = 3650;

const LIMITS = {
  workspace: about(name, "An absolute path: the one workspace that the token opens"),
  tools: about(listOf(name), "Globs over exposed names. An empty list allows nothing"),
  readonly: about(flag, "Only the tools that declare `readOnlyHint`"),
};
const FIELDS = { name: text, ...LIMITS, createdAt: text, expiresAt: text };
const TOKEN = closed(FIELDS, "name", "readonly", "createdAt");
const CREATED = closed({ token: about(text, "Shown this once"), ...FIELDS }, "token", ...TOKEN.required);

export type TokenSummary = Valid<typeof TOKEN>;
export type CreatedToken = Valid<typeof CREATED>;

const summaryOf = ({ record }: RestrictedToken): TokenSummary => ({
  name: record.name,
  workspace: record.workspace,
  tools: record.tools,
  readonly: record.readonly,
  createdAt: new Date(record.createdAt).toISOString(),
  expiresAt: record.expiresAt === undefined ? undefined : new Date(record.expiresAt).toISOString(),
});

function readTtl(given: string | number): number {
  const ms = readAmount(given, "duration");
  if (ms !== undefined && ms <= MAX_TTL_DAYS * 86_400_000) return ms;
  throw new Fault("invalid_request", `"ttl" must be ${EXAMPLES.duration}, and at most "${MAX_TTL_DAYS}d"`);
}

/** Other routes take an empty parameter for one that is left out. Here that would lift a limit. */
const refuseEmptyParameters: onRequestHookHandler = ({ query }, _, done) => {
  const [empty] = Object.entries(query ?? {}).find(([, value]) => value === "") ?? [];
  if (empty !== undefined) throw new Fault("invalid_request", `${JSON.stringify(empty.slice(0, 100))} needs a value`);
  done();
};

type Parts = { mounts: Mounts; config: Config; runtime: Runtime };

export const tokenRoutes: Routes<Parts> = (app, { mounts: { tokens }, config, runtime }, done) => {
  /** A server such as `filesystem` would give the admin token to a client whose workspace holds it. */
  function readWorkspace(path: string): string {
    const [workspace, state] = [workspaceOf(path), realPath(runtime.settings.folders.state)];
    if (!(isWithin(workspace, state) || isWithin(state, workspace)) || config.namedFolders.admits(workspace))
      return workspace;
    const reason = `${JSON.stringify(workspace)} overlaps the state folder, which holds the admin token`;
    throw new Fault("invalid_request", `${reason}; choose another workspace, or trust exactly this one first`);
  }

  const create = {
    summary: "Create a restricted token, which opens /mcp within its limits",
    body: closed(
      {
        name,
        ...LIMITS,
        ttl: about({ type: ["string", "number"] } as const, 'When it expires: a duration such as "8h", or seconds'),
      },
      "name",
    ),
    response: { 200: CREATED },
  };
  app.post(
    "/api/tokens",
    {
      schema: { ...create, errors: ["already_exists", "workspace_not_found", "storage_failed"] },
      onRequest: refuseEmptyParameters,
    },
    ({ body }, reply) => {
      const { token, secret } = tokens.create(body.name, {
        workspace: body.workspace === undefined ? undefined : readWorkspace(body.workspace),
        tools: body.tools,
        readonly: body.readonly ?? false,
        ttl: body.ttl === undefined ? undefined : readTtl(body.ttl),
      });
      void reply.header("cache-control", "no-store");
      return { token: secret, ...summaryOf(token) };
    },
  );

  const list = { summary: "Every restricted token", response: { 200: closed({ tokens: listOf(TOKEN) }, "tokens") } };
  app.get("/api/tokens", { schema: list }, () => ({ tokens: tokens.all().map(summaryOf) }));

  const params = closed({ name }, "name");
  const show = { summary: "A restricted token's limits", params, response: { 200: TOKEN } };
  app.get("/api/tokens/:name", { schema: { ...show, errors: ["not_found"] } }, (request) =>
    summaryOf(tokens.get(request.params.name)),
  );

  const revoke = {
    summary: "Revoke a restricted token, and end its calls, streams and sessions",
    params,
    response: { 200: closed({ name: text, revoked: flag }, "name", "revoked") },
  };
  app.delete("/api/tokens/:name", { schema: { ...revoke, errors: ["not_found", "storage_failed"] } }, (request) => {
    tokens.revoke(tokens.get(request.params.name));
    return { name: request.params.name, revoked: true };
  });
  done();
};
