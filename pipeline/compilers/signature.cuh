// What a parameter may be declared as, for each kind of argument. Names end in _ to stay clear of -D flags.
struct CUstream_st;
namespace pipeline_stub {
template <class First_, class Second_> constexpr bool same = std::is_same_v<First_, Second_>;
template <class Type_> constexpr bool is_pointer = std::is_pointer_v<Type_>;
template <class Type_> constexpr bool is_struct = std::is_class_v<Type_>;
template <class Type_> struct Plain { using Type = std::remove_cv_t<Type_>; };
template <class Type_> struct Plain<Type_&> : Plain<Type_> {};
template <class Type_, size_t Count_> struct Plain<Type_[Count_]> : Plain<Type_> {};

template <int Index_, class... Rest_> struct Nth { struct Type {}; };
template <class First_, class... Rest_> struct Nth<0, First_, Rest_...> : Plain<First_> {};
template <int Index_, class First_, class... Rest_> struct Nth<Index_, First_, Rest_...> : Nth<Index_ - 1, Rest_...> {};
template <class Function_> struct Signature;
template <class Result_, class... Each_> struct Signature<Result_ (*)(Each_...)> {
  static constexpr int count = sizeof...(Each_);
  template <int Index_> using At = typename Nth<Index_, Each_...>::Type;
};

// The signed and unsigned integers of one width pass for each other, and for an enum of that width.
template <class Declared_, class Given_> constexpr bool takes_scalar() {
  if constexpr ((std::is_integral_v<Declared_> || std::is_enum_v<Declared_>) && std::is_integral_v<Given_>)
    return sizeof(Declared_) == sizeof(Given_);
  else return same<Declared_, Given_>;
}
template <class Vector_> auto first_of(int) -> decltype(Vector_::x);
template <class Vector_> void first_of(...);
template <class Declared_, class Given_, int Count_> constexpr bool takes_vector() {
  return sizeof(Declared_) == Count_ * sizeof(Given_) && takes_scalar<decltype(first_of<Declared_>(0)), Given_>();
}

// A kernel may also see an array as void*, or as vectors such as float4.
template <class Declared_, class Given_> constexpr bool points_to() {
  using Element_ = typename Plain<std::remove_pointer_t<Declared_>>::Type;
  if constexpr (!is_pointer<Declared_>) return false;
  else if constexpr (is_struct<Element_>) return same<Element_, Given_> || sizeof(Element_) > 2;
  else return same<Element_, void> || takes_scalar<Element_, Given_>();
}
template <class Declared_, class Given_> constexpr bool writes_to() {
  return points_to<Declared_, Given_>() && !std::is_const_v<std::remove_pointer_t<Declared_>>;
}
}  // namespace pipeline_stub

template <class Declared_, class Given_, size_t Count_> constexpr bool pipeline_holds =
    pipeline_stub::points_to<Declared_*, Given_>() && sizeof(Declared_) >= Count_ * sizeof(Given_);

// The type of a function that has one meaning. For an overloaded one this does not apply, and an exact guess does.
template <class Result_, class... Each_> auto pipeline_pick(Result_ (*only_)(Each_...), int) -> decltype(only_);
