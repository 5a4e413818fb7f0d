import type { FastifyReply } from "fastify";
import { sandboxRules } from "../config/file/sandbox.js";
import type { ResponseWriter } from "../http/response-writer.js";
import type { Kind } from "../mounts/catalog/catalog.js";
import { asksAbout } from "../mounts/confirmation/rule.js";
import type { Mounts } from "../mounts/mounts.js";
import { ToolFilter } from "../mounts/policy/tool-filter.js";
import type { MountSet } from "../mounts/sessions/mount-set.js";
import { arrayInSteps } from "../protocol/json/steps.js";
import { Json } from "../protocol/json/json.js";
import type { FaultCode } from "../util/fault.js";
import { about, anyObject, closed, flag, listOf, name, open, text } from "../util/schema.js";
import { inTurns, type Steps } from "../util/turns.js";
import { sendJson } from "./body.js";
import { RestRequest } from "./rest-request.js";
import { type Routes, sessionId } from "./schema.js";

const CALL_ERRORS: FaultCode[] = [
  "unknown_session",
  "cancelled",
  "limit_reached",
  "upstream_error",
  "upstream_failed",
  "needs_login",
  "timeout",
];

const LIST_ROUTES: Record<string, Kind[]> = {
  tools: ["tools"],
  prompts: ["prompts"],
  resources: ["resources", "resourceTemplates"],
  skills: ["skills"],
};

const GUARDS = {
  sandboxed: about(flag, "Its server runs in a sandbox"),
  needsConfirmation: about(flag, "It runs only once the user has allowed it"),
};
const requestId = about({ ...name, maxLength: 200 }, "Any id, by which to find the call in /api/confirmations");
const starting = about(listOf(text), "The servers that are missing since they are still starting; ask again");

/** The definitions that an agent would see, each with its server's name, and a tool with its guards. */
async function definitionsOf(set: MountSet, kind: Kind, server: string | undefined): Promise<Json> {
  await set.view.whenLoaded({ kind, filter: ToolFilter.NONE });
  return inTurns(definitionsInSteps(set, kind, server), set.view.runtime.clock);
}

function* definitionsInSteps(set: MountSet, kind: Kind, server: string | undefined): Steps<Json> {
  const { view } = set;
  yield* view.build(kind);
  const { mounts } = set;
  const only = server === undefined ? undefined : set.requireMount(server).id;
  const routes = view.visible(kind, ToolFilter.NONE).filter(({ mountId }) => mountId === (only ?? mountId));
  return yield* arrayInSteps(routes, (route) => {
    const mount = mounts.get(route.mountId);
    const isTool = kind === "tools" && mount !== undefined;
    return view.define(kind, route).with({
      server: Json.of(mount?.entry.name),
      sandboxed: isTool && sandboxRules(mount.entry.fields) ? Json.of(true) : undefined,
      needsConfirmation: isTool && asksAbout(view, mount, route) ? Json.of(true) : undefined,
    });
  });
}

export const callRoutes: Routes<{ mounts: Mounts; writer: ResponseWriter }> = (app, { mounts, writer }, done) => {
  const send = (reply: FastifyReply, json: Json) => sendJson(writer, reply, json);

  for (const [noun, kinds] of Object.entries(LIST_ROUTES)) {
    const named = open({ name: text, server: text, ...(noun === "tools" && GUARDS) }, "name", "server");
    const items = listOf(noun === "skills" ? open({ uri: text, server: text }, "uri", "server") : named);
    const list = {
      summary: `The ${noun} that a session's agent sees`,
      querystring: closed({ sessionId, server: about(name, "Only this server's") }),
      response: { 200: closed({ ...Object.fromEntries(kinds.map((kind) => [kind, items])), starting }) },
    };
    app.get(
      `/api/${noun}`,
      { schema: { ...list, errors: ["unknown_session", "unknown_server"] } },
      async ({ query }, reply) => {
        const set = mounts.use(query.sessionId);
        const lists = await Promise.all(
          kinds.map(async (kind) => [kind, await definitionsOf(set, kind, query.server)]),
        );
        const asked = query.server === undefined ? [...set.mounts.values()] : [set.requireMount(query.server)];
        const awaited = asked.flatMap(({ entry, upstream }) => (upstream.isAwaited(kinds[0]!) ? entry.name : []));
        send(
          reply,
          Json.object(Object.fromEntries(lists)).with({ starting: awaited.length ? Json.of(awaited) : undefined }),
        );
      },
    );
  }

  const config = { relays: true };
  const response = { 200: anyObject };
  const tool = {
    summary: "Call a tool; the answer is its result",
    body: closed({ name: about(name, "Its exposed name"), arguments: anyObject, sessionId, requestId }, "name"),
  };
  app.post(
    "/api/call",
    { config, schema: { ...tool, response, errors: ["unknown_tool", ...CALL_ERRORS] } },
    ({ body }, reply) => {
      const given = body.arguments instanceof Json ? body.arguments : Json.EMPTY;
      const params = Json.object({ name: Json.of(body.name), arguments: given });
      mounts.call(mounts.use(body.sessionId), "tools/call", params, new RestRequest(reply, writer, body.requestId));
    },
  );

  const read = { summary: "Read a resource", body: closed({ uri: name, sessionId }, "uri") };
  app.post(
    "/api/read",
    { config, schema: { ...read, response, errors: ["unknown_resource", ...CALL_ERRORS] } },
    ({ body }, reply) =>
      mounts.call(
        mounts.use(body.sessionId),
        "resources/read",
        Json.of({ uri: body.uri }),
        new RestRequest(reply, writer),
      ),
  );
  done();
};
