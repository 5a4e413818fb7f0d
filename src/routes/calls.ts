import { about, anyObject, closed, listOf, name, open, text } from "../util/schema.js";
import type { Requester } from "../mounts/call.js";
import type { Kind } from "../mounts/catalog/catalog.js";
import { Narrowing } from "../mounts/policy/tool-filter.js";
import { relay } from "../mounts/relay.js";
import type { Session } from "../mounts/session.js";
import { findMount } from "../mounts/writes.js";
import { Fault, type FaultCode } from "../util/fault.js";
import { Json } from "../protocol/json/json.js";
import { type Context, route, sessionId } from "./route.js";

const CALL_ERRORS: FaultCode[] = [
  "unknown_session",
  "cancelled",
  "limit_reached",
  "upstream_error",
  "upstream_failed",
  "needs_login",
  "timeout",
];

/** A script's request takes the same path as an agent's. It can answer no questions, and hanging up cancels it. */
function call(
  id: string | undefined,
  method: string,
  params: Json,
  { hub, request, reply, gone }: Context,
): Promise<Json> {
  const session = hub.session(id);
  session.hasOtherCallers = true;
  session.touch();
  return new Promise((resolve, reject) => {
    const requester: Requester = {
      identity: reply,
      modern: false,
      headers: request.headers,
      narrowing: Narrowing.NONE,
      capabilities: Json.EMPTY,
      get abandoned() {
        return gone();
      },
      notify: () => {},
      ask: () => Promise.reject(new Fault("unknown_method", "a REST call cannot answer questions")),
      settle: (outcome) => (outcome instanceof Fault ? reject(outcome) : resolve(outcome)),
    };
    reply.raw.once("close", () => requester.call?.cancel("the caller hung up"));
    relay(session, method, params, requester);
  });
}

/** The definitions that an agent would see, each with its server's name. */
async function listed(session: Session, kind: Kind, server: string | undefined): Promise<Json> {
  session.touch();
  await session.view.settled(kind);
  const only = server === undefined ? undefined : findMount(session, server).id;
  const routes = session.view.routes(kind, Narrowing.NONE).filter(({ mountId }) => mountId === (only ?? mountId));
  return Json.array(
    routes.map((each) =>
      session.view.define(kind, each).with({ server: Json.of(session.mounts.get(each.mountId)?.entry.name) }),
    ),
  );
}

const LISTS: [string, Kind[]][] = [
  ["tools", ["tools"]],
  ["prompts", ["prompts"]],
  ["resources", ["resources", "resourceTemplates"]],
];

export const CALL_ROUTES = [
  ...LISTS.map(([noun, kinds]) =>
    route(
      {
        method: "GET",
        url: `/api/${noun}`,
        summary: `The ${noun} that a session's agent sees`,
        input: closed({ sessionId, server: about(name, "Only this server's") }),
        output: closed(
          Object.fromEntries(kinds.map((kind) => [kind, listOf(open({ name: text, server: text }, "name", "server"))])),
        ),
        errors: ["unknown_session", "unknown_server"],
      },
      async (input, { hub }) => {
        const session = hub.session(input.sessionId);
        return Json.object(
          Object.fromEntries(
            await Promise.all(kinds.map(async (kind) => [kind, await listed(session, kind, input.server)])),
          ),
        );
      },
    ),
  ),

  route(
    {
      method: "POST",
      url: "/api/call",
      summary: "Call a tool; the answer is its result",
      input: closed({ name: about(name, "Its exposed name"), arguments: anyObject, sessionId }, "name"),
      output: anyObject,
      errors: ["unknown_tool", ...CALL_ERRORS],
      relays: true,
    },
    (input, context) => {
      const params = Json.object({
        name: Json.of(input.name),
        arguments: input.arguments ? context.body.get("arguments") : Json.EMPTY,
      });
      return call(input.sessionId, "tools/call", params, context);
    },
  ),

  route(
    {
      method: "POST",
      url: "/api/read",
      summary: "Read a resource",
      input: closed({ uri: name, sessionId }, "uri"),
      output: anyObject,
      errors: ["unknown_resource", ...CALL_ERRORS],
      relays: true,
    },
    (input, context) => call(input.sessionId, "resources/read", Json.of({ uri: input.uri }), context),
  ),
];
