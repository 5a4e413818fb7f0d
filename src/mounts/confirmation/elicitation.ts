import { missingCapability } from "../../protocol/capabilities.js";
import { Json } from "../../protocol/json/json.js";
import { isBlank } from "../../protocol/messages.js";
import { Fault } from "../../util/fault.js";
import type { Call, CallRequest } from "../calls/call.js";

/** How a question ends. A call that is `unconfirmed` was not denied by its user, and `why` says what happened instead. */
export type Answer =
  | { is: "allowed"; forSession?: boolean | undefined }
  | { is: "denied" | "unconfirmed"; why: string };

const METHOD = "elicitation/create";

/**
 * Nothing is required, so that a plain accept is a valid answer. The form always has a field, since Codex may accept one
 * without fields unasked.
 */
function formFor({ set }: Call): Json {
  // The modern clients of one program that name no session share one, which their user would not expect.
  const extent =
    set.session?.kind === "shared" ? "all runs of this program in this workspace" : "the rest of this session";
  const description = "Its later calls run without a question, whatever their arguments";
  const session = { type: "boolean", title: `Allow this tool for ${extent}`, description, default: false };
  return Json.of({ type: "object", properties: { session } });
}

/** Whether the client can show a form now. */
export const canAsk = ({ capabilities, isReachable = true }: CallRequest): boolean =>
  isReachable && !missingCapability(capabilities, METHOD, Json.EMPTY);

function readAnswer(result: Json): Answer {
  const action = result.get("action")?.string;
  if (action === "decline") return { is: "denied", why: "the user, or their client, declined it" };
  if (action === "cancel") return { is: "unconfirmed", why: "the question was dismissed without an answer" };
  const content = result.get("content");
  const session = content?.get("session");
  const isWellFormed =
    (isBlank(content) || content?.isObject) && (isBlank(session) || typeof session?.value === "boolean");
  return action === "accept" && isWellFormed
    ? { is: "allowed", forSession: session?.value === true }
    : { is: "unconfirmed", why: "the client's answer to the question was malformed" };
}

/** Asks a client's user. Resolves to nothing if the question did not reach the client, or `signal` withdrew it. */
export function elicit(call: Call, question: string, signal: AbortSignal): Promise<Answer | undefined> {
  return call.caller
    .ask(METHOD, Json.object({ message: Json.of(question), requestedSchema: formFor(call) }), signal)
    .then(readAnswer, (error: unknown) =>
      Fault.from(error).code === "cancelled"
        ? undefined
        : { is: "unconfirmed", why: "the client answered the question with an error" },
    );
}
