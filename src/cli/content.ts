import { toText } from "../protocol/json/bytes.js";
import type { Json } from "../protocol/json/json.js";

/** A block of a tool's result, or a resource's contents, for a person. */
export function showContent(block: Json): string {
  const content = block.get("resource") ?? block;
  const text = content.get("text")?.string;
  if (text !== undefined) return text.replaceAll("\r\n", "\n").replace(/\n$/, "");
  const data = (content.get("blob") ?? content.get("data"))?.string;
  const facts = [
    ...["type", "uri", "mimeType"].flatMap((key) => content.get(key)?.string ?? []),
    ...(data === undefined ? [] : [`${Buffer.byteLength(data, "base64")} bytes`]),
  ];
  return facts.length ? `[${facts.join(", ")}]` : toText(block.text);
}
