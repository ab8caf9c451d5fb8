/** LangChain's messages in providers' formats, which is how a thread shows in the transcript. */

import {
  AIMessage,
  type BaseMessage,
  type BaseMessageLike,
  ChatMessage,
  coerceMessageLikeToMessage,
  ToolMessage,
  type UsageMetadata,
} from "@langchain/core/messages";
import { Unsupported } from "../errors.js";
import { type Fields, isPlainObject } from "../json.js";
import type { Item } from "../types/answers.js";
import { isMessage } from "./values.mjs";

/** What the store asks to know of an element of the channel `messages`; see `src/graph`. */
export function describe(element: unknown): Fields {
  if (!isMessage(element)) {
    return {
      role: "other",
      format: "openai",
      message: isPlainObject(element) ? element : { role: "user", content: element },
    };
  }
  const isReply = AIMessage.isInstance(element);
  const isSpeech = element.type !== "tool" && !(isReply && element.tool_calls?.length) && element.text.trim();
  return {
    id: element.id?.toWellFormed(),
    role: element.type === "human" ? "user" : element.type,
    speech: isSpeech ? element.text.toWellFormed() : undefined,
    ...(isReply
      ? { ...reply(element), ...spending(element) }
      : ToolMessage.isInstance(element)
        ? result(element)
        : prompt(element)),
  };
}

/** The message that stands for an item which somebody has added to the transcript, or has put in another's place. */
export function asMessage({ position, format, value }: Item, id = `chatledger-${position}`): BaseMessage {
  const message = `LangGraph cannot take the item at position ${position}; pop it, and add it in the format \`openai\``;
  try {
    if (format !== "openai" && format !== "anthropic") throw new RangeError(format);
    return coerceMessageLikeToMessage({
      ...(value as Fields),
      content: (value as Fields).content ?? "",
      id,
    } as BaseMessageLike);
  } catch {
    throw new Unsupported(message, { code: "unsupported" });
  }
}

function prompt(message: BaseMessage): Fields {
  const given = ChatMessage.isInstance(message) ? message.role : message.type;
  return {
    format: "openai",
    message: { role: given === "system" || given === "assistant" ? given : "user", content: parts(message) },
  };
}

/** Chat Completions has no place for a failure or a picture, so such a result is stored in Anthropic's format. */
function result(message: ToolMessage): Fields {
  const [content, isError] = [parts(message), message.status === "error"];
  if (!isError && (typeof content === "string" || content.every(({ type }) => type === "text"))) {
    return { format: "openai", message: { role: "tool", tool_call_id: message.tool_call_id, content } };
  }
  const blocks = typeof content === "string" ? content : content.map(anthropicBlock);
  const block = { type: "tool_result", tool_use_id: message.tool_call_id, content: blocks, is_error: isError };
  return { format: "anthropic", message: { role: "user", content: [block] } };
}

function reply(message: AIMessage): Fields {
  const blocks: Fields[] = Array.isArray(message.content) ? message.content : [];
  const calls = message.tool_calls ?? [];
  // Gemini's blocks of thinking look the same, and Anthropic would refuse their signatures.
  const isAnthropics = (message.response_metadata.model_provider ?? "anthropic") === "anthropic";
  if (isAnthropics && blocks.some(({ type }) => type === "thinking" || type === "redacted_thinking")) {
    const said = blocks
      .filter(({ type }) => type !== "tool_use" && type !== "input_json_delta")
      // LangChain numbers the blocks of a stream.
      .map((block) => ({ ...block, index: undefined }));
    const uses = calls.map(({ id = "", name, args }) => ({ type: "tool_use", id, name, input: args }));
    return { format: "anthropic", message: { role: "assistant", content: [...said, ...uses] } };
  }
  const signatures: Fields = Object(message.additional_kwargs.__gemini_function_call_thought_signatures__);
  const all = [
    ...calls.map((call) => ({ ...call, args: JSON.stringify(call.args) })),
    ...(message.invalid_tool_calls ?? []),
  ];
  const toolCalls = all.map(({ id = "", name = "", args = "" }) => ({
    id,
    type: "function",
    function: { name, arguments: args },
    extra_content: signatures[id] ? { google: { thought_signature: signatures[id] } } : undefined,
  }));
  const reasoning = message.contentBlocks
    .map((block) => (block.type === "reasoning" && block.reasoning) || "")
    .join("");
  const more = { reasoning_content: reasoning || undefined, tool_calls: toolCalls.length > 0 ? toolCalls : undefined };
  return { format: "openai", message: { role: "assistant", content: message.text, ...more } };
}

function spending(message: AIMessage): Fields {
  const [metadata, usage] = [message.response_metadata, message.usage_metadata as UsageMetadata | undefined];
  const model = metadata.model_name ?? metadata.model;
  return {
    model: typeof model === "string" ? model : undefined,
    usage: usage && {
      prompt_tokens: usage.input_tokens,
      completion_tokens: usage.output_tokens,
      prompt_tokens_details: {
        cached_tokens: usage.input_token_details?.cache_read ?? 0,
        cache_write_tokens: usage.input_token_details?.cache_creation ?? 0,
      },
      completion_tokens_details: { reasoning_tokens: usage.output_token_details?.reasoning ?? 0 },
    },
  };
}

type Part =
  | { type: "text"; text: unknown }
  | { type: "image_url"; image_url: { url: string } }
  | { type: "file"; file: { file_data: string } };

function parts(message: BaseMessage): string | Part[] {
  if (typeof message.content === "string") return message.content;
  return (message.contentBlocks as Fields[]).flatMap(({ type, text, url, data, mimeType }): Part[] => {
    const base64 = data instanceof Uint8Array ? Buffer.from(data).toString("base64") : data;
    const address = typeof base64 === "string" ? `data:${mimeType};base64,${base64}` : url;
    if (type === "text") return [{ type, text }];
    if (typeof address !== "string") return [];
    if (type === "image") return [{ type: "image_url", image_url: { url: address } }];
    return base64 ? [{ type: "file", file: { file_data: address } }] : [];
  });
}

function anthropicBlock(part: Part): Fields {
  if (part.type === "text") return part;
  const url = part.type === "file" ? part.file.file_data : part.image_url.url;
  const [, mediaType, data] = /^data:([^,]*);base64,(.*)$/s.exec(url) ?? [];
  const source = data === undefined ? { type: "url", url } : { type: "base64", media_type: mediaType, data };
  return { type: part.type === "file" ? "document" : "image", source };
}
