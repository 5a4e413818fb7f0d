import { passListen } from "../../mounts/calls/unknown-listen.js";
import type { Extensions } from "../../mounts/extensions/extension.js";
import { serverInfoFor } from "../../mounts/one-server.js";
import type { Listener } from "../../mounts/sessions/clients.js";
import { listChangedMethod, LISTS, union } from "../../protocol/capabilities.js";
import type { Bytes } from "../../protocol/json/bytes.js";
import { Json } from "../../protocol/json/json.js";
import { notification } from "../../protocol/messages.js";
import { META } from "../../protocol/meta-keys.js";
import { stamp, withMeta } from "../../protocol/translation.js";
import { Fault } from "../../util/fault.js";
import type { Reply } from "../reply.js";
import type { ModernRequest } from "./request.js";

/** Serves `subscriptions/listen`: the acknowledgement first, then the notifications asked for, each tagged with its id. */
export function listen(extensions: Extensions, request: ModernRequest, reply: Reply): void {
  const { session, id, params, filter: toolFilter } = request;
  const filter = params.get("notifications");
  if (!filter?.isObject) throw new Fault("invalid_params", '"notifications" must be an object');
  const lists = LISTS.filter((list) => filter.get(`${list}ListChanged`)?.text === "true");
  const wanted = new Set([...lists.map((list) => listChangedMethod(list)), "notifications/resources/updated"]);
  const uris = new Set(filter.get("resourceSubscriptions")?.items.flatMap((uri) => uri.string ?? []));
  const tagged = (owner: Json) => withMeta(owner, { [META.subscription]: id });
  let early: Set<Bytes> | undefined = new Set();
  const send = (method: string, body: Json) => {
    const text = notification(method, tagged(body));
    if (early) early.add(text);
    else reply.event(text);
  };
  const added = extensions.listen(session.mountSet, filter, request, send);

  const listener: Listener = {
    filter: toolFilter,
    notify(method, body) {
      if (wanted.has(method)) send(method, body);
    },
    close: () =>
      reply.answer(
        id,
        stamp(tagged(Json.EMPTY), "subscriptions/listen", serverInfoFor(session.mountSet.view, toolFilter)),
      ),
  };
  reply.response
    .once("close", session.clients.listen(listener))
    .once("close", session.openStream())
    .once("close", () => session.subscriptions.unsubscribe(listener))
    .once("close", () => added.forEach((each) => each.end()));

  const passed = passListen(session.mountSet, filter, toolFilter, {
    capabilities: request.capabilities,
    notify: send,
    lost: () => listener.close("its server ended it"),
  });
  if (passed) reply.response.once("close", () => passed.end());

  // A refused subscription shows by its absence from the acknowledgement.
  const subscribed = session.subscriptions.subscribeAll(listener, uris, () => reply.open);
  void Promise.all([passed?.acknowledged, subscribed]).then(([ofServer = Json.EMPTY]) => {
    const ofCore = Json.of({
      ...Object.fromEntries(lists.map((list) => [`${list}ListChanged`, true])),
      resourceSubscriptions: filter.get("resourceSubscriptions") && session.subscriptions.urisOf(listener),
    });
    const notifications = added.reduce((all, { acknowledged }) => all.with(acknowledged), union(ofCore, ofServer));
    reply.event(notification("notifications/subscriptions/acknowledged", tagged(Json.object({ notifications }))));
    for (const text of early ?? []) reply.event(text);
    early = undefined;
  });
}
