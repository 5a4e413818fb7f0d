import type { ResponseWriter } from "../http/response-writer.js";
import type { Confirmation } from "../mounts/confirmation/confirmation.js";
import { questionText, showArguments, type ShownArguments } from "../mounts/confirmation/question.js";
import type { Mounts } from "../mounts/mounts.js";
import { programOf } from "../mounts/sessions/clients.js";
import { Json } from "../protocol/json/json.js";
import { Fault } from "../util/fault.js";
import { about, anyObject, closed, flag, listOf, name, text, type Valid } from "../util/schema.js";
import { sendJson } from "./body.js";
import type { Routes } from "./schema.js";

const WAITING_CALL = closed(
  {
    id: text,
    server: text,
    tool: about(text, "The server's own name for it"),
    name: about(text, "Its exposed name"),
    arguments: about(anyObject, "Left out where the question is cut"),
    question: about(text, "What to show the user, as plain text"),
    sessionId: text,
    workspace: text,
    program: about(text, "The client's program"),
    token: about(text, "The name of the call's token"),
    requestId: about({ type: ["string", "number", "null"] } as const, "The id that its client gave the call"),
    expires: about(text, "When the call is refused"),
  },
  "id",
  "server",
  "tool",
  "name",
  "question",
  "expires",
);

export type WaitingCall = Valid<typeof WAITING_CALL>;

function describe(confirmation: Confirmation, shown: ShownArguments): Json {
  const { id, server, tool, call, expires } = confirmation;
  const { set, caller, target } = call;
  return Json.of({
    id,
    server,
    tool,
    name: target.exposed,
    question: questionText(confirmation, shown),
    sessionId: set.sessionId,
    workspace: set.config.workspace,
    program: programOf(caller.info),
    token: caller.tokenName,
    expires: new Date(expires).toISOString(),
  }).with({ requestId: caller.id, arguments: shown.isCut ? undefined : confirmation.arguments });
}

export const confirmationRoutes: Routes<{ mounts: Mounts; writer: ResponseWriter }> = (
  app,
  { mounts, writer },
  done,
) => {
  const params = closed({ id: name }, "id");

  const list = {
    summary: "The calls that wait for a confirmation which their clients cannot ask for",
    response: { 200: closed({ confirmations: listOf(WAITING_CALL) }, "confirmations") },
  };
  app.get("/api/confirmations", { schema: list }, (_, reply) => {
    const queue = mounts.confirmations.queue.map((each) => describe(each, each.shown));
    sendJson(writer, reply, Json.object({ confirmations: Json.array(queue) }));
  });

  const one = { summary: "A waiting call, with its whole arguments", params, response: { 200: WAITING_CALL } };
  app.get("/api/confirmations/:id", { schema: { ...one, errors: ["not_found"] } }, (request, reply) => {
    const confirmation = mounts.confirmations.get(request.params.id);
    sendJson(writer, reply, describe(confirmation, showArguments(confirmation.arguments)));
  });

  const answer = {
    summary: "Allow or deny a waiting call",
    params,
    body: closed({ allow: flag, session: about(flag, "Also allow its tool for the rest of its session") }, "allow"),
    response: { 200: closed({ id: text, name: text, sessionId: text, allowed: flag }, "id", "name", "allowed") },
  };
  app.post("/api/confirmations/:id", { schema: { ...answer, errors: ["not_found"] } }, (request) => {
    const { allow, session: forSession } = request.body;
    const confirmation = mounts.confirmations.get(request.params.id);
    const { set, target } = confirmation.call;
    if (allow && forSession && !set.session)
      throw new Fault("invalid_request", "this call belongs to no session, so it can only be allowed once");
    confirmation.answer(allow ? { is: "allowed", forSession } : { is: "denied", why: "the user denied it" });
    return { id: confirmation.id, name: target.exposed, sessionId: set.sessionId, allowed: allow };
  });
  done();
};
