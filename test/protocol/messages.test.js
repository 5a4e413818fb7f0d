import { expect, test } from "vitest";
import { salvageId } from "../../src/protocol/messages.ts";

test.for([
  ['{"jsonrpc":"2.0","id":7,"result":{"a', 7],
  ['{"result":{"id":1,"x":"…"},"jsonrpc":"2.0","id":7}', 7],
  ['{"jsonrpc":"2.0","id":7,"method":"sampling/createMessage","params":{', undefined],
  ['{"method":"x","params":{},"id":7}', undefined],
])("the id recovered from the unreadable reply %s is %s", ([text, id]) => expect(salvageId(text)).toBe(id));
