// Stores whole messages in `chatledger serve`, and follows them live. Usage: npx tsx client.ts [URL]

type Message = { role: "user" | "assistant"; content: string };

const server: string = process.argv[2] ?? "http://127.0.0.1:7411";
const conversationId: string = `typescript-${crypto.randomUUID()}`;

/** Resolves once the message is durable. Sending the same `eventId` again is a harmless retry. */
async function append(eventId: string, message: Message): Promise<void> {
  const body = JSON.stringify({ kind: "message", conversationId, event: { eventId, format: "openai", message } });
  const response = await fetch(`${server}/v1/events`, { method: "POST", body });
  if (!response.ok) throw new Error((await response.json()).error.message);
}

/** The messages after a position, and then live. In a browser, `EventSource` does this and also reconnects. */
async function* follow(after: number): AsyncGenerator<Message> {
  const response = await fetch(`${server}/v1/conversations/${encodeURIComponent(conversationId)}/events?after=${after}`);
  let partial = "";
  for await (const text of response.body!.pipeThrough(new TextDecoderStream())) {
    const lines = (partial + text).split("\n");
    partial = lines.pop()!;
    yield* lines.filter((line) => line.startsWith("data: ")).map((line) => JSON.parse(line.slice(6)).event.message);
  }
}

async function main(): Promise<void> {
  await append("turn-1", { role: "user", content: "Where is my order?" });
  await append("turn-1", { role: "user", content: "Where is my order?" });
  for await (const { role, content } of follow(0)) {
    console.log(`${role}: ${content}`);
    if (role === "assistant") break;
    await append("turn-2", { role: "assistant", content: "It arrives on Friday." });
  }
}

main();
